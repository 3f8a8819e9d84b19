// A port's place among the host's network devices.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/link.h"

namespace nicd {

struct Topology {
  struct Address {
    std::string netdev;
    uint16_t vlan;  // In the outer tag of its frames. 0 for none.
    Prefix ip;
  };

  // With no port if there is no such device.
  static absl::StatusOr<Topology> Read(const std::string& netdev);

  bool has_port() const { return port.index != 0; }

  Link port;
  // What the switch sees as its neighbour: the port's bond if it has one, or else the port.
  Link uplink;
  std::map<uint16_t, Link> vlans;  // The VLAN devices on either, by id.
  std::vector<Address> addresses;  // Those that are reached through the port.
};

bool IsLinkLocalIpv6(const Prefix& address);

}  // namespace nicd
