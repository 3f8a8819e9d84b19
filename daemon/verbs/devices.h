// Finding and opening RDMA devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/verbs/handles.h"

namespace nicd::verbs {

// What sysfs says of one port. A field that it lacks is empty.
struct Port {
  std::string device;  // mlx5_0.
  uint8_t number = 1;
  bool mlx5 = false;
  bool ethernet = true;
  std::string sysfs;  // The device's directory.
  std::string pci_address;
  std::string netdev;
  std::optional<uint32_t> numa_node;

  // The first line of a file in the network device's directory, such as "mtu".
  std::optional<std::string> NetdevAttribute(absl::string_view name) const;
};

// Call before any thread starts. It lets objects be destroyed after their device has gone.
void PrepareLibrary();

std::vector<Port> ListPorts();

// By RDMA device, PCI address or network device. `number` 0 takes the first that fits.
std::optional<Port> FindPort(absl::string_view name, uint32_t number = 0);

absl::StatusOr<Context> Open(const std::string& device);

}  // namespace nicd::verbs
