#include "tests/support/capture_file.h"

#include <gtest/gtest.h>

namespace nicd::test {

std::string Encode(const std::vector<Frame>& frames, const Format& format) {
  std::string out;
  const auto put = [&](int bytes, std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) {
      for (int i = 0; i < bytes; ++i)
        out += char(value >> 8 * (format.big_endian ? bytes - 1 - i : i));
    }
  };
  if (format.ng) {
    put(4, {0x0a0d0d0a, 28, 0x1a2b3c4d});
    put(2, {1, 0});
    put(4, {UINT32_MAX, UINT32_MAX, 28, 1, 40});
    put(2, {format.link_type, 0});
    put(4, {format.snap});
    put(2, {9, 1});  // The option that gives the clock's resolution.
    put(1, {format.nanoseconds ? 9U : 6U, 0, 0, 0});
    put(2, {13, 1});  // And the FCS's length.
    put(1, {8 * format.fcs_bytes, 0, 0, 0});
    put(4, {0, 40});
  } else {
    put(4, {format.nanoseconds ? 0xa1b23c4d : 0xa1b2c3d4});
    put(2, {2, 4});
    put(4, {0, 0, format.snap,
            format.link_type | (format.fcs_bytes != 0 ? format.fcs_bytes << 27 | 1 << 26 : 0)});
  }
  const uint64_t unit = format.nanoseconds ? 1 : 1000;
  for (size_t i = 0; i < frames.size(); ++i) {
    const uint64_t time = format.times.empty() ? kEpoch + i * format.interval : format.times[i];
    const uint64_t kept =
        std::min<uint64_t>(frames[i].size(), format.keeps_to_snap ? format.snap : UINT32_MAX);
    const uint64_t block = 32 + (kept + 3) / 4 * 4;
    if (format.ng) put(4, {6, block, 0, time / unit >> 32, time / unit});
    if (!format.ng) put(4, {time / 1'000'000'000, time % 1'000'000'000 / unit});
    put(4, {kept, frames[i].size()});
    out.append(reinterpret_cast<const char*>(frames[i].data()), kept);
    if (format.ng) out.append(block - 32 - kept, 0), put(4, {block});
  }
  return out;
}

void WriteCapture(const std::string& path, const std::vector<Frame>& frames) {
  const Pcap format(pcap_open_dead(DLT_EN10MB, 65535), pcap_close);
  const std::unique_ptr<pcap_dumper_t, decltype(&pcap_dump_close)> file(
      pcap_dump_open(format.get(), path.c_str()), pcap_dump_close);
  ASSERT_TRUE(file);
  for (const Frame& frame : frames) {
    const auto size = static_cast<uint32_t>(frame.size());
    const pcap_pkthdr header = {.caplen = size, .len = size};
    pcap_dump(reinterpret_cast<uint8_t*>(file.get()), &header, frame.data());
  }
}

}  // namespace nicd::test
