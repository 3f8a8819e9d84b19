// From match flags to rules.
#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/match/options.h"
#include "proto/nicd.pb.h"

namespace nicd {

inline constexpr size_t kMaxExpandedRules = 16384;

// One rule for each combination of the flags' values. --udp and --tcp are alternatives, addresses
// pair up only within a family, and an address with a port keeps to that port. A value that may
// not mean what its writer thinks adds to `warnings`.
absl::StatusOr<std::vector<v1::Rule>> ExpandRules(const MatchOptions& match,
                                                  std::vector<std::string>& warnings);

}  // namespace nicd
