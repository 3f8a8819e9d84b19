// Questions about a Linux network device.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/link.h"

namespace nicd {

// The host's IP addresses, by device.
std::multimap<std::string, Prefix> HostAddresses();

// One line of `ethtool -S`.
std::optional<uint64_t> ReadEthtoolCounter(const std::string& netdev, absl::string_view name);

// As `ethtool -i` has it, such as mlx5_core. Empty for a device that does not say.
std::string KernelDriverOf(const std::string& netdev);

// As `ethtool -l` has it; 1 for a device that does not say.
uint32_t CountReceiveQueues(const std::string& netdev);

// As `ethtool -g` has it; 0 for a device that does not say.
uint32_t ReceiveRingSize(const std::string& netdev);

// By the kernel's name for it, such as rx-vlan-filter.
bool HasFeatureOn(const std::string& netdev, absl::string_view name);

std::optional<uint32_t> NumaNodeOf(const Link& link, const std::string& sysfs = "/sys");

}  // namespace nicd
