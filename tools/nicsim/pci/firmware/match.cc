#include "tools/nicsim/pci/firmware/match.h"

#include <linux/if_ether.h>

#include "tools/nicsim/pci/firmware/prm.h"

namespace nicsim {
namespace {

namespace outer = prm::fte_match_set_lyr_2_4;

constexpr Field Inner(Field field) {
  return {prm::fte_match_param::inner_headers.offset + field.offset, field.width};
}

// Clears each field as it reads it, so that what is left over shows.
class Parser {
 public:
  explicit Parser(FrameView bytes) : rest_(bytes.begin(), bytes.end()) {}

  Fields Parse(bool is_mask) {
    Fields fields{};
    TakeBytes(outer::dmac_47_16, fields.dst_mac);
    TakeBytes(outer::smac_47_16, fields.src_mac);
    TakeBytes(outer::ethertype, fields.ethertype);
    TakeBytes(outer::first_prio, fields.vlan);
    TakeBytes(outer::ip_protocol, fields.protocol);
    TakeBytes(outer::ip_dscp, fields.traffic_class);
    TakeBytes(outer::src_ipv4_src_ipv6, fields.src_ip);
    TakeBytes(outer::dst_ipv4_dst_ipv6, fields.dst_ip);
    constexpr Field kLabel = prm::fte_match_set_misc::outer_ipv6_flow_label;
    fields.flow_label =
        htobe32(Take({prm::fte_match_param::misc_parameters.offset + kLabel.offset, kLabel.width}));
    if (Take(outer::cvlan_tag)) fields.present |= Fields::kCustomerTag;
    if (Take(outer::svlan_tag)) fields.present |= Fields::kServiceTag;
    if (Take(outer::frag)) fields.present |= Fields::kFragment;
    if (const uint64_t version = Take(outer::ip_version)) {
      fields.present |= is_mask ? Fields::kIp : version == 4 ? Fields::kIpv4 : Fields::kIpv6;
    }
    fields.inner_protocol = Take(Inner(outer::ip_protocol));
    if (const uint64_t type = Take(Inner(outer::ethertype))) {
      fields.inner_present = is_mask            ? Fields::kIp
                             : type == ETH_P_IP ? Fields::kIpv4
                                                : Fields::kIpv6;
    }
    TakePorts(outer::tcp_sport, outer::tcp_dport, Fields::kTcpPorts, fields);
    TakePorts(outer::udp_sport, outer::udp_dport, Fields::kUdpPorts, fields);
    Require(std::ranges::count(rest_, 0) == std::ssize(rest_),
            "it matches a field that the card does not announce");
    return fields;
  }

 private:
  uint64_t Take(Field field) {
    const uint64_t value = Bits(rest_)[field];
    Bits(rest_).Set(field, 0);
    return value;
  }

  template <typename T>
  void TakeBytes(Field first, T& to) {
    const std::span<uint8_t> bytes = Bits(rest_).Bytes({first.offset, 8 * sizeof to});
    std::memcpy(&to, bytes.data(), sizeof to);
    std::ranges::fill(bytes, 0);
  }

  void TakePorts(Field source, Field destination, Fields::Present which, Fields& fields) {
    const uint16_t from = htobe16(Take(source));
    const uint16_t to = htobe16(Take(destination));
    fields.src_port |= from;
    fields.dst_port |= to;
    if (from != 0 || to != 0) fields.present |= which;
  }

  Frame rest_;
};

}  // namespace

Fields ParseMask(FrameView criteria) { return Parser(criteria).Parse(true); }

Fields ParseValue(FrameView value, FrameView criteria, const Fields& mask) {
  for (size_t i = 0; i < kMatchBytes; ++i) {
    Require((value[i] & ~criteria[i]) == 0, "its value has bits outside the group's mask");
  }
  Fields fields = Parser(value).Parse(false);
  fields.present |= mask.present & Fields::kPorts;  // Port 0 is a port too.
  return fields;
}

}  // namespace nicsim
