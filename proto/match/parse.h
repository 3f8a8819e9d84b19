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

// As ParseSize, from 1 to `max`.
absl::StatusOr<uint64_t> ParsePositiveSize(const std::string& text, uint64_t max);

// A number above 0, such as 2, 0.5 or 2x.
absl::StatusOr<double> ParseFactor(absl::string_view text);

struct Ports {
  uint16_t first = 0;
  uint16_t last = 0;
  auto operator<=>(const Ports&) const = default;
};

// PORT, PORT-PORT, PORT:PORT, PORT+MORE, or a name in /etc/services.
absl::StatusOr<Ports> ParsePorts(absl::string_view text);

// 0x88f7, 88f7, 88-F7, 0800 or a name. Digits that could be either are decimal, with a warning.
absl::StatusOr<uint16_t> ParseEthertype(absl::string_view text, std::vector<std::string>& warnings);

// Puts ASCII in place of the dashes and spaces that come with text copied from a document.
std::string WithPlainPunctuation(absl::string_view text);

// Splits each occurrence of `flag` at commas and line ends, trims the items and drops repeats. An
// empty item is an error: it is usually an unset shell variable, and ignoring it would widen a
// match.
absl::StatusOr<std::vector<std::string>> SplitList(absl::string_view flag,
                                                   const std::vector<std::string>& occurrences);

}  // namespace nicd
