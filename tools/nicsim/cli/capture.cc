#include "tools/nicsim/cli/capture.h"

#include <pcap/pcap.h>

#include <memory>

namespace nicsim {
namespace {

using Pcap = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

}  // namespace

void ReadCapture(const std::string& path, const std::function<void(FrameView)>& take) {
  char message[PCAP_ERRBUF_SIZE];
  const Pcap file(pcap_open_offline(path.c_str(), message), pcap_close);
  if (!file) throw Error("cannot read the capture " + path + ": " + message);
  if (pcap_datalink(file.get()) != DLT_EN10MB) throw Error(path + " is not an Ethernet capture");
  for (uint64_t number = 1;; ++number) {
    pcap_pkthdr* header = nullptr;
    const uint8_t* bytes = nullptr;
    const int result = pcap_next_ex(file.get(), &header, &bytes);
    if (result == PCAP_ERROR_BREAK) return;
    if (result != 1)
      throw Error("cannot read the capture " + path + ": " + pcap_geterr(file.get()));
    if (header->caplen < kMinFrame || header->caplen > kMaxFrame) {
      throw Error("frame " + std::to_string(number) + " of " + path + " has " +
                  std::to_string(header->caplen) + " bytes; a frame must have 14 to 16,000");
    }
    take({bytes, header->caplen});
  }
}

void WriteCapture(const std::string& path, const std::function<std::vector<Frame>()>& produce) {
  const Pcap format(pcap_open_dead(DLT_EN10MB, kMaxFrame), pcap_close);
  const std::unique_ptr<pcap_dumper_t, decltype(&pcap_dump_close)> file(
      pcap_dump_open(format.get(), path.c_str()), pcap_dump_close);
  if (!file) throw Error(std::string("cannot write ") + pcap_geterr(format.get()));
  for (const Frame& frame : produce()) {
    const auto size = static_cast<uint32_t>(frame.size());
    const pcap_pkthdr header{.caplen = size, .len = size};
    pcap_dump(reinterpret_cast<uint8_t*>(file.get()), &header, frame.data());
  }
  if (pcap_dump_flush(file.get()) != 0) throw Error("cannot write " + path);
}

}  // namespace nicsim
