// Capture files for the programs under test to read.
#pragma once

#include <pcap/pcap.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/frames.h"

namespace nicd::test {

using Pcap = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

void WriteCapture(const std::string& path, const std::vector<Frame>& frames);

}  // namespace nicd::test
