// Network devices as netlink describes them. Unlike sysfs, it follows the network namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "shm/fd.h"

namespace nicd {

struct Link {
  bool is_bond() const { return kind == "bond" || kind == "team"; }

  std::string name;
  std::string kind;  // Such as "bond" or "veth". Empty for hardware.
  Mac mac = {};
  uint32_t index = 0;
  uint32_t parent = 0;  // Of a VLAN device or a macvlan, if in this namespace.
  uint32_t master = 0;
  uint16_t vlan = 0;  // A VLAN device's id, and the type of its tags.
  uint16_t vlan_type = 0;
  uint32_t mtu = 0;
  uint32_t carrier_losses = 0;
  uint64_t missed = 0;   // Frames that the device had no room for.
  uint64_t dropped = 0;  // By some drivers for the same reason, and by the kernel for many.
  bool ethernet = false;
  bool up = false;  // And with a carrier.
  bool has_xdp_program = false;
};

absl::StatusOr<std::vector<Link>> ListLinks();

// By its name or an altname. NotFound if there is none.
absl::StatusOr<Link> FindLink(const std::string& name);

// What `name` is an altname of, or else `name`.
std::string PrimaryName(const std::string& name);

struct XdpFeatures {
  bool native;
  bool zero_copy;
};

// What the device's driver claims to have. Nothing before Linux 6.3.
std::optional<XdpFeatures> ReadXdpFeatures(uint32_t index);

// Sockets for netlink::Discard: for a change of any device, and for one that ethtool makes.
absl::StatusOr<shm::Fd> WatchLinks();
absl::StatusOr<shm::Fd> WatchEthtool();

}  // namespace nicd
