#include "daemon/drivers/mlx5/flow_request.h"

#include <algorithm>
#include <cstring>

namespace nicd::mlx5 {
namespace {

ibv_flow_eth_filter EthernetOf(const Key& key) {
  ibv_flow_eth_filter filter = {.ether_type = htobe16(key.ethertype),
                                .vlan_tag = htobe16(key.vlan)};
  std::ranges::copy(key.dst_mac, filter.dst_mac);
  std::ranges::copy(key.src_mac, filter.src_mac);
  return filter;
}

template <typename Filter>
Filter AddressesOf(const Key& key) {
  Filter filter = {};
  std::memcpy(&filter.dst_ip, key.dst_ip.data(), sizeof filter.dst_ip);
  std::memcpy(&filter.src_ip, key.src_ip.data(), sizeof filter.src_ip);
  return filter;
}

ibv_flow_tcp_udp_filter PortsOf(const Key& key) {
  return {htobe16(key.dst_port), htobe16(key.src_port)};
}

}  // namespace

FlowRequest::FlowRequest(const ibv_flow_attr& attributes, const Pattern& pattern,
                         std::optional<uint32_t> tag, ibv_counters* counters)
    : attributes_(attributes) {
  attributes_.size = sizeof attributes_;
  // The tag goes first: the kernel ignores the priority of a rule whose first spec is multicast.
  if (tag) Add(IBV_FLOW_SPEC_ACTION_TAG, ibv_flow_spec_action_tag{.tag_id = *tag});
  AddMatch(pattern);
  if (counters != nullptr) {
    Add(IBV_FLOW_SPEC_ACTION_COUNT, ibv_flow_spec_counter_action{.counters = counters});
  }
}

template <typename Spec>
void FlowRequest::Add(uint32_t type, Spec spec) {
  spec.type = static_cast<ibv_flow_spec_type>(type);
  spec.size = sizeof spec;
  std::memcpy(&specs_[attributes_.size - sizeof attributes_], &spec, sizeof spec);
  attributes_.size += sizeof spec;
  ++attributes_.num_of_specs;
}

// `layer` is IBV_FLOW_SPEC_INNER or 0.
void FlowRequest::AddIp(uint32_t layer, bool ipv6, const Pattern& pattern) {
  const auto& [value, mask] = pattern;
  if (ipv6) {
    ibv_flow_spec_ipv6 spec = {.val = AddressesOf<ibv_flow_ipv6_filter>(value),
                               .mask = AddressesOf<ibv_flow_ipv6_filter>(mask)};
    spec.val.next_hdr = value.protocol;
    spec.mask.next_hdr = mask.protocol;
    Add(IBV_FLOW_SPEC_IPV6 | layer, spec);
  } else if (mask.protocol != 0) {
    ibv_flow_spec_ipv4_ext spec = {.val = AddressesOf<ibv_flow_ipv4_ext_filter>(value),
                                   .mask = AddressesOf<ibv_flow_ipv4_ext_filter>(mask)};
    spec.val.proto = value.protocol;
    spec.mask.proto = mask.protocol;
    Add(IBV_FLOW_SPEC_IPV4_EXT | layer, spec);
  } else {  // Not every device has the longer spec.
    Add(IBV_FLOW_SPEC_IPV4 | layer,
        ibv_flow_spec_ipv4{.val = AddressesOf<ibv_flow_ipv4_filter>(value),
                           .mask = AddressesOf<ibv_flow_ipv4_filter>(mask)});
  }
}

void FlowRequest::AddMatch(const Pattern& pattern) {
  const auto& [value, mask] = pattern;
  Add(IBV_FLOW_SPEC_ETH, ibv_flow_spec_eth{.val = EthernetOf(value), .mask = EthernetOf(mask)});
  // An IP spec demands a sound IP header, which a rule on the ethertype alone does not.
  if (mask.protocol != 0 || mask.dst_ip != IpBytes{} || mask.src_ip != IpBytes{}) {
    const Protocol protocol = mask.protocol == 0xff ? Protocol{value.protocol} : Protocol::kAny;
    const bool has_ports = protocol == Protocol::kTcp || protocol == Protocol::kUdp;
    Pattern ip = pattern;
    if (has_ports) ip.value.protocol = ip.mask.protocol = 0;
    AddIp(0, value.ethertype == kEthertypeIpv6, ip);
    if (has_ports) {
      Add(protocol == Protocol::kTcp ? IBV_FLOW_SPEC_TCP : IBV_FLOW_SPEC_UDP,
          ibv_flow_spec_tcp_udp{.val = PortsOf(value), .mask = PortsOf(mask)});
    }
  }
  if (mask.inner_ip_version != 0) {
    AddIp(IBV_FLOW_SPEC_INNER, value.inner_ip_version == 6,
          {.value = {.protocol = value.inner_protocol}, .mask = {.protocol = mask.inner_protocol}});
  }
}

}  // namespace nicd::mlx5
