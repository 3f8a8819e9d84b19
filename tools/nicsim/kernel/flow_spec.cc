#include "tools/nicsim/kernel/flow_spec.h"

#include <infiniband/verbs.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include <cerrno>
#include <utility>

#include "tools/nicsim/kernel/call.h"

namespace nicsim {
namespace {

constexpr size_t kMaxSpecs = 10;
constexpr uint32_t kMaxPriority = 15;

using Bytes = std::span<const uint8_t>;

// A spec's body is a value and then a mask, each as long as the caller's library knows it.
template <typename Filter>
std::pair<Filter, Filter> Halves(Bytes body) {
  return {ReadStruct<Filter>(body.first(body.size() / 2)),
          ReadStruct<Filter>(body.subspan(body.size() / 2))};
}

class Parser {
 public:
  ParsedFlow Parse(const ib_uverbs_flow_attr& attributes, Bytes specs) {
    ParseAttributes(attributes);
    for (size_t i = 0; i < attributes.num_of_specs && result_.error == 0; ++i) {
      const auto header = ReadStruct<ib_uverbs_flow_spec_hdr>(specs);
      if (header.size < sizeof(header) || header.size > specs.size()) {
        Fail(EINVAL, "a spec has an impossible size");
        break;
      }
      ParseSpec(header.type, specs.first(header.size).subspan(sizeof(header)));
      if (i == 0 && !rule_.dont_trap && IsMulticast()) rule_.table = FlowRule::kMulticastTable;
      specs = specs.subspan(header.size);
    }
    CheckConsistency();
    if (attributes.type != IBV_FLOW_ATTR_NORMAL) MakeSpecial(attributes);
    return result_;
  }

 private:
  void Fail(int error, const char* mistake = nullptr) {
    if (result_.error != 0) return;
    result_.error = error;
    result_.mistake = mistake;
  }

  void ParseAttributes(const ib_uverbs_flow_attr& attributes) {
    if (attributes.flags & IBV_FLOW_ATTR_FLAGS_EGRESS) Fail(EOPNOTSUPP);
    if (attributes.flags & ~IBV_FLOW_ATTR_FLAGS_DONT_TRAP) Fail(EINVAL, "unknown flag");
    if (attributes.num_of_specs > kMaxSpecs) Fail(EINVAL, "more than 10 specs");
    if (attributes.priority > kMaxPriority) Fail(ENOMEM);
    rule_.priority = attributes.priority;
    rule_.dont_trap = attributes.flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP;
    rule_.table = 2 * attributes.priority + !rule_.dont_trap;
  }

  void ParseSpec(uint32_t type, Bytes body) {
    switch (type) {
      case IBV_FLOW_SPEC_ETH:
        return ParseEthernet(body);
      case IBV_FLOW_SPEC_IPV4:
        return ParseIpv4(body);
      case IBV_FLOW_SPEC_IPV6:
        return ParseIpv6(body);
      case IBV_FLOW_SPEC_IPV4 | IBV_FLOW_SPEC_INNER:
        return ParseInner(Fields::kIpv4, &ib_uverbs_flow_ipv4_filter::proto, body);
      case IBV_FLOW_SPEC_IPV6 | IBV_FLOW_SPEC_INNER:
        return ParseInner(Fields::kIpv6, &ib_uverbs_flow_ipv6_filter::next_hdr, body);
      case IBV_FLOW_SPEC_TCP:
        return ParsePorts(IPPROTO_TCP, body);
      case IBV_FLOW_SPEC_UDP:
        return ParsePorts(IPPROTO_UDP, body);
      case IBV_FLOW_SPEC_ACTION_TAG:
        rule_.tag = ReadStruct<uint32_t>(body);
        if (*rule_.tag >> 24) Fail(EINVAL, "a tag has 24 bits");
        return;
      case IBV_FLOW_SPEC_ACTION_DROP:
        rule_.drop = true;
        return;
      case IBV_FLOW_SPEC_ACTION_COUNT:
        if (result_.counters_handle) Fail(EINVAL, "a rule takes one set of counters");
        result_.counters_handle = ReadStruct<uint32_t>(body);
        return;
      default:  // Tunnels and other inner headers. The library itself refuses unknown specs.
        return Fail(EOPNOTSUPP);
    }
  }

  void ParseEthernet(Bytes body) {
    const auto [value, mask] = Halves<ib_uverbs_flow_eth_filter>(body);
    Set(&Fields::dst_mac, value.dst_mac, mask.dst_mac);
    Set(&Fields::src_mac, value.src_mac, mask.src_mac);
    Set(&Fields::ethertype, value.ether_type, mask.ether_type);
    if (mask.vlan_tag == 0) return;
    Set(&Fields::vlan, value.vlan_tag, mask.vlan_tag);
    Require(Fields::kCustomerTag, Fields::kCustomerTag);
  }

  void ParseIpv4(Bytes body) {
    const auto [value, mask] = Halves<ib_uverbs_flow_ipv4_filter>(body);
    if (mask.ttl != 0 || mask.flags != 0) Fail(EOPNOTSUPP);
    Require(Fields::kIpv4, Fields::kIp);
    Set(&Fields::src_ip, value.src_ip, mask.src_ip);
    Set(&Fields::dst_ip, value.dst_ip, mask.dst_ip);
    Set(&Fields::traffic_class, value.tos, mask.tos);
    SetProtocol(value.proto, mask.proto);
  }

  void ParseIpv6(Bytes body) {
    const auto [value, mask] = Halves<ib_uverbs_flow_ipv6_filter>(body);
    if (mask.hop_limit != 0) Fail(EOPNOTSUPP);
    if (be32toh(value.flow_label | mask.flow_label) >> 20) Fail(EINVAL, "a flow label has 20 bits");
    Require(Fields::kIpv6, Fields::kIp);
    Set(&Fields::src_ip, value.src_ip, mask.src_ip);
    Set(&Fields::dst_ip, value.dst_ip, mask.dst_ip);
    Set(&Fields::flow_label, value.flow_label, mask.flow_label);
    Set(&Fields::traffic_class, value.traffic_class, mask.traffic_class);
    SetProtocol(value.next_hdr, mask.next_hdr);
  }

  // Of an inner IP header, the model matches only the version and the protocol.
  template <typename Filter>
  void ParseInner(Fields::Present family, uint8_t Filter::*protocol, Bytes body) {
    auto [value, mask] = Halves<Filter>(body);
    rule_.value.inner_present = family;
    rule_.mask.inner_present = Fields::kIp;
    rule_.value.inner_protocol = value.*protocol;
    rule_.mask.inner_protocol = std::exchange(mask.*protocol, 0);
    if (const Filter none = {}; std::memcmp(&mask, &none, sizeof none) != 0) Fail(EOPNOTSUPP);
  }

  void ParsePorts(uint8_t protocol, Bytes body) {
    const auto [value, mask] = Halves<ib_uverbs_flow_tcp_udp_filter>(body);
    SetProtocol(protocol, 0xff);
    Set(&Fields::src_port, value.src_port, mask.src_port);
    Set(&Fields::dst_port, value.dst_port, mask.dst_port);
    const auto ports = protocol == IPPROTO_TCP ? Fields::kTcpPorts : Fields::kUdpPorts;
    if (mask.src_port != 0 || mask.dst_port != 0) Require(ports, ports);
  }

  template <typename Field, typename T>
  void Set(Field Fields::*field, const T& value, const T& mask) {
    static_assert(sizeof(T) <= sizeof(Field));
    constexpr size_t kAt = sizeof(Field) - sizeof(T);
    std::memcpy(reinterpret_cast<uint8_t*>(&(rule_.value.*field)) + kAt, &value, sizeof(T));
    std::memcpy(reinterpret_cast<uint8_t*>(&(rule_.mask.*field)) + kAt, &mask, sizeof(T));
  }

  void Require(Fields::Present what, Fields::Present among) {
    rule_.value.present |= what;
    rule_.mask.present |= among;
  }

  void SetProtocol(uint8_t value, uint8_t mask) {
    if (mask == 0) return;
    if (rule_.mask.protocol != 0 &&
        (rule_.mask.protocol != mask || rule_.value.protocol != value)) {
      Fail(EINVAL, "the IP protocol is at odds with the TCP or UDP spec");
    }
    Set(&Fields::protocol, value, mask);
  }

  bool IsMulticast() const {
    if (rule_.value.present & Fields::kIpv4) return rule_.value.dst_ip[Fields::kIpv4At] >> 4 == 0xe;
    return rule_.value.dst_mac[0] & rule_.mask.dst_mac[0] & 1;
  }

  void CheckConsistency() {
    if ((rule_.value & rule_.mask) != rule_.value)
      Fail(EINVAL, "a value has bits outside its mask");
    if (rule_.mask.ethertype == 0 || !(rule_.value.present & Fields::kIp)) return;
    if (rule_.mask.ethertype != 0xffff)
      Fail(EINVAL, "an IP spec needs the whole ethertype, or none");
    const uint16_t type = be16toh(rule_.value.ethertype);
    if (((rule_.value.present & Fields::kIpv4) && type != ETH_P_IP) ||
        ((rule_.value.present & Fields::kIpv6) && type != ETH_P_IPV6)) {
      Fail(EINVAL, "the ethertype is at odds with the IP spec");
    }
  }

  // Sniffer and default rules bring their own match.
  void MakeSpecial(const ib_uverbs_flow_attr& attributes) {
    if (attributes.type > IBV_FLOW_ATTR_SNIFFER) Fail(EINVAL, "unknown type of rule");
    if (rule_.dont_trap || rule_.tag) Fail(EINVAL, "only normal rules take a tag or don't-trap");
    const bool sniffer = attributes.type == IBV_FLOW_ATTR_SNIFFER;
    rule_.table = sniffer ? FlowRule::kSnifferTable : FlowRule::kDefaultTable;
    rule_.dont_trap = sniffer;
    rule_.mask = {};
    rule_.mask.dst_mac[0] = attributes.type == IBV_FLOW_ATTR_MC_DEFAULT;
    rule_.value = rule_.mask;
  }

  ParsedFlow result_;
  FlowRule& rule_ = result_.rule;
};

}  // namespace

ParsedFlow ParseFlow(const ib_uverbs_flow_attr& attributes, std::span<const uint8_t> specs) {
  return Parser().Parse(attributes, specs);
}

}  // namespace nicsim
