#include "daemon/drivers/host/topology.h"

#include <algorithm>

#include "daemon/drivers/host/netdev.h"

namespace nicd {

absl::StatusOr<Topology> Topology::Read(const std::string& netdev) {
  NICD_ASSIGN_OR_RETURN(const std::vector<Link> links, ListLinks());
  const auto port = std::ranges::find(links, netdev, &Link::name);
  if (port == links.end()) return Topology();
  Topology topology = {.port = *port, .uplink = *port};

  std::map<uint32_t, const Link*> by_index;
  std::multimap<uint32_t, const Link*> by_parent;
  for (const Link& link : links) {
    by_index[link.index] = &link;
    if (link.kind == "vlan" || link.kind == "macvlan" || link.kind == "ipvlan")
      by_parent.emplace(link.parent, &link);
  }
  const std::multimap<std::string, Prefix> addresses = HostAddresses();
  // Upwards from the port, with the VLAN of each device. Each is visited once.
  std::vector<std::pair<const Link*, uint16_t>> devices = {{&*port, 0}};
  for (size_t i = 0; i < devices.size(); ++i) {
    const auto [link, vlan] = devices[i];
    for (auto [at, end] = addresses.equal_range(link->name); at != end; ++at)
      topology.addresses.push_back({link->name, vlan, at->second});
    if (const auto master = by_index.extract(link->master)) {
      if (link == &*port && master.mapped()->is_bond()) topology.uplink = *master.mapped();
      devices.emplace_back(master.mapped(), vlan);
    }
    for (auto [at, end] = by_parent.equal_range(link->index); at != end; ++at) {
      const Link& upper = *at->second;
      if (upper.vlan != 0 && (link == &*port || link->index == topology.uplink.index))
        topology.vlans[upper.vlan] = upper;
      devices.emplace_back(&upper, vlan != 0 ? vlan : upper.vlan);
    }
  }
  return topology;
}

bool IsLinkLocalIpv6(const Prefix& address) { return address.Overlaps({true, 10, {0xfe, 0x80}}); }

}  // namespace nicd
