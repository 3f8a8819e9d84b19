// Capture files for the programs under test to read.
#pragma once

#include <pcap/pcap.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/frames.h"

namespace nicd::test {

using Pcap = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

inline constexpr uint64_t kEpoch = 3'000'000'000'000'000'000;  // Past 2038.

struct Format {
  bool ng = false;
  bool big_endian = false;
  bool nanoseconds = false;
  uint32_t link_type = 1;
  uint32_t snap = 65535;
  bool keeps_to_snap = true;
  uint32_t fcs_bytes = 0;  // Only declared: the frames must have them.
  uint64_t interval = 1000;
  std::vector<uint64_t> times;  // Default: from kEpoch, at that interval.
};

// A file's contents, written without libpcap.
std::string Encode(const std::vector<Frame>& frames, const Format& format = {});

void WriteCapture(const std::string& path, const std::vector<Frame>& frames);

}  // namespace nicd::test
