#include "base/size.h"

#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace nicd {
namespace {

constexpr std::string_view kPrefixes = "KMGT";

// The base-2 logarithm of an upper-case unit.
std::optional<size_t> UnitShift(std::string_view unit) {
  if (unit.empty() || unit == "B") return 0;
  const size_t prefix = kPrefixes.find(unit.front());
  unit.remove_prefix(1);
  if (prefix == std::string_view::npos || !(unit.empty() || unit == "B" || unit == "IB")) {
    return std::nullopt;
  }
  return 10 * (prefix + 1);
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(trimmed.begin(), trimmed.end(), count);
  const std::optional<size_t> shift = UnitShift(absl::AsciiStrToUpper(
      absl::StripLeadingAsciiWhitespace(trimmed.substr(rest - trimmed.begin()))));
  if (error == std::errc::invalid_argument || !shift) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", absl::CHexEscape(trimmed),
                     "\" is not a size: write a whole number of bytes, K, M, G or T, as in 64M"));
  }
  if (error != std::errc() || count > (UINT64_MAX >> *shift)) {
    return absl::InvalidArgumentError(absl::StrCat("the size \"", absl::CHexEscape(trimmed),
                                                   "\" is too large: it does not fit in 64 bits"));
  }
  return count << *shift;
}

std::string FormatSize(uint64_t bytes) {
  size_t unit = 0;
  for (; unit < kPrefixes.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
  if (unit == 0) return absl::StrCat(bytes, " B");
  return absl::StrCat(bytes, " ", std::string(1, kPrefixes[unit - 1]), "iB");
}

}  // namespace nicd
