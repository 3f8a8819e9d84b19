// Questions about a Linux network device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace nicd {

// One line of `ethtool -S`.
std::optional<uint64_t> ReadEthtoolCounter(const std::string& netdev, absl::string_view name);

}  // namespace nicd
