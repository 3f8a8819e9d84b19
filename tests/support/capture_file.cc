#include "tests/support/capture_file.h"

#include <gtest/gtest.h>

namespace nicd::test {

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
