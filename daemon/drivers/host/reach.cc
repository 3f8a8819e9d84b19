#include "daemon/drivers/host/reach.h"

#include <linux/if_ether.h>

namespace nicd {
namespace {

constexpr PortRange kSsh = {22, 22};

// Null if it takes nothing of the kind.
const char* WhatIsTaken(const Match& match, const Topology::Address& address, const Mac& mac) {
  const Prefix& ip = address.ip;
  if (IsLinkLocalIpv6(ip) || match.vlan.value_or(address.vlan) != address.vlan) return nullptr;
  const bool to_host = match.dst_mac.value_or(mac) == mac;
  const Mac broadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  if (!ip.ipv6 && (to_host || match.dst_mac == broadcast) &&
      Overlap(match, {.ethertype = ETH_P_ARP}))
    return "ARP";
  const Match ssh = {.protocol = Protocol::kTcp,
                     .dst_ports = kSsh,
                     .ethertype = ip.ipv6 ? kEthertypeIpv6 : kEthertypeIpv4,
                     .dst = ip};
  if (!to_host || !Overlap(match, ssh)) return nullptr;
  return ip.ipv6 && match.protocol == Protocol::kAny ? "neighbour discovery" : "TCP port 22";
}

}  // namespace

// A rule that names a sender takes only that one's packets, as its writer knows.
bool MayCutOffHost(const Rule& rule) {
  const Match& match = rule.match;
  const bool names_sender =
      (match.src && match.src->length > 0) || match.src_mac || !match.src_ports.any();
  return !rule.rank && !names_sender &&
         (Overlap(match, {.protocol = Protocol::kTcp, .dst_ports = kSsh}) ||
          match.ethertype == ETH_P_ARP);
}

std::string WarnOfCutOff(std::span<const Rule* const> rules, const Topology& topology) {
  for (const Rule* rule : rules) {
    if (!MayCutOffHost(*rule)) continue;
    for (const Topology::Address& address : topology.addresses) {
      const char* what = WhatIsTaken(rule->match, address, topology.uplink.mac);
      if (what == nullptr) continue;
      return absl::StrCat(
          "warning: ", ToString(rule->match), " takes the host's own ", what,
          " from the kernel, so ", ToString(address.ip), " on ", address.netdev,
          " is unreachable, by ssh too, while this flow lives; narrow the match, use a "
          "port with no address, or on a ConnectX use --mirror");
    }
  }
  return "";
}

}  // namespace nicd
