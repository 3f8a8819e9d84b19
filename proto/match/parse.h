// The numbers and lists of the command line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace nicd {

// Decimal, or hexadecimal after 0x; a leading zero is not octal. `what` names it in errors.
absl::StatusOr<uint64_t> ParseNumber(absl::string_view text, absl::string_view what, uint64_t min,
                                     uint64_t max);

struct Ports {
  uint16_t first = 0;
  uint16_t last = 0;
  bool operator==(const Ports&) const = default;
};

// PORT or PORT-PORT.
absl::StatusOr<Ports> ParsePorts(absl::string_view text);

// Splits each occurrence of `flag` at commas, trims the items and drops repeats. An empty item is
// an error: it is usually an unset shell variable, and ignoring it would widen a match.
absl::StatusOr<std::vector<std::string>> SplitList(absl::string_view flag,
                                                   const std::vector<std::string>& occurrences);

}  // namespace nicd
