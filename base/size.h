// Sizes in bytes, as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace nicd {

// A whole number and an optional unit in any letter case: 4096, 64M, 64MB, 64MiB, "64 MiB", 1g.
// Every unit is a power of 1024.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// In the largest unit that is exact, such as "64 MiB", so that ParseSize reads it back.
std::string FormatSize(uint64_t bytes);

}  // namespace nicd
