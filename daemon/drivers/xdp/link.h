// Network devices as netlink describes them. Unlike sysfs, it follows the network namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/util/status.h"
#include "shm/fd.h"

namespace nicd::xdp {

struct Link {
  std::string name;
  std::string kind;  // Such as "bond" or "veth". Empty for hardware.
  std::string mac;
  uint32_t index = 0;
  uint32_t parent = 0;  // Of a VLAN device, if in this namespace.
  uint32_t master = 0;
  uint32_t mtu = 0;
  uint32_t carrier_losses = 0;
  uint64_t missed = 0;   // Frames that the device had no room for.
  uint64_t dropped = 0;  // By some drivers for the same reason, and by the kernel for many.
  bool ethernet = false;
  bool up = false;  // And with a carrier.
};

absl::StatusOr<std::vector<Link>> ListLinks();

// NotFound if there is none.
absl::StatusOr<Link> FindLink(const std::string& name);

struct XdpFeatures {
  bool native;
  bool zero_copy;
};

// What the device's driver claims to have. Nothing before Linux 6.3.
std::optional<XdpFeatures> ReadXdpFeatures(uint32_t index);

// A socket that becomes readable when any device changes, until DiscardLinkEvents.
absl::StatusOr<shm::Fd> WatchLinks();
void DiscardLinkEvents(int socket);

}  // namespace nicd::xdp
