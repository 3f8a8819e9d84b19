// Questions about a Linux network device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace nicd {

// Its IP addresses, as text.
std::vector<std::string> AddressesOf(const std::string& netdev);

// One line of `ethtool -S`.
std::optional<uint64_t> ReadEthtoolCounter(const std::string& netdev, absl::string_view name);

// As `ethtool -i` has it, such as mlx5_core. Empty for a device that does not say.
std::string KernelDriverOf(const std::string& netdev);

// As `ethtool -l` has it; 1 for a device that does not say.
uint32_t CountReceiveQueues(const std::string& netdev);

// Whether `ethtool -k` shows rx-vlan-offload on.
bool StripsVlanTags(const std::string& netdev);

}  // namespace nicd
