// Finding and opening RDMA devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/verbs/handles.h"

namespace nicd::verbs {

// What the kernel says of one port. A field that it lacks is empty.
struct Port {
  enum class Role {
    kPlain,
    kBond,         // The card has made one device of two bonded ports.
    kUplink,       // The cable's port, of a card in switchdev mode.
    kRepresentor,  // Any other port of such a card.
    kVirtualFunction,
  };
  struct Member {
    std::string netdev;
    std::string pci_address;
  };

  std::string device;  // mlx5_0.
  uint8_t number = 1;
  bool mlx5 = false;
  bool ethernet = true;
  std::string sysfs;  // The device's directory.
  std::string pci_address;
  std::optional<uint32_t> numa_node;

  Role role = Role::kPlain;
  std::string netdev;           // Under a bond, the bond.
  std::vector<Member> members;  // The network devices with a cable: `netdev`, or the bond's.

  // Asks afresh for the three fields above, which change under an open device.
  void FindNetdev();

  // The first line of a file in the network device's directory, such as "mtu".
  std::optional<std::string> NetdevAttribute(absl::string_view name) const;
  std::optional<uint64_t> NetdevNumber(absl::string_view name) const;
};

// Call before any thread starts. It lets objects be destroyed after their device has gone.
void PrepareLibrary();

std::vector<Port> ListPorts();

// By RDMA device, PCI address or network device, whose altnames count. A bond also answers to its
// members' names. `number` 0 takes the first that fits, but an uplink before its representors.
std::optional<Port> FindPort(absl::string_view name, uint32_t number = 0);

absl::StatusOr<Context> Open(const std::string& device);

}  // namespace nicd::verbs
