#include "tools/nicctl/capture/filter.h"

#include <pcap/pcap.h>

#include "absl/strings/str_cat.h"

namespace nicd::ctl {

void Filter::Free::operator()(bpf_program* program) const {
  pcap_freecode(program);
  delete program;
}

absl::StatusOr<Filter> Filter::Compile(const std::string& expression) {
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> ethernet(pcap_open_dead(DLT_EN10MB, UINT16_MAX),
                                                            pcap_close);
  if (!ethernet) return absl::ResourceExhaustedError("out of memory");
  Filter filter;
  filter.program_.reset(new bpf_program());
  if (pcap_compile(ethernet.get(), filter.program_.get(), expression.c_str(), /*optimize=*/1,
                   PCAP_NETMASK_UNKNOWN) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--filter: ", pcap_geterr(ethernet.get()), "; see man pcap-filter"));
  }
  return filter;
}

bool Filter::Accepts(std::span<const uint8_t> frame, uint32_t wire_bytes) const {
  const pcap_pkthdr header = {.caplen = static_cast<uint32_t>(frame.size()), .len = wire_bytes};
  return pcap_offline_filter(program_.get(), &header, frame.data()) != 0;
}

}  // namespace nicd::ctl
