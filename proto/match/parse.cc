#include "proto/match/parse.h"

#include <charconv>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace nicd {

absl::StatusOr<uint64_t> ParseNumber(absl::string_view text, absl::string_view what, uint64_t min,
                                     uint64_t max) {
  const bool hex = absl::StartsWithIgnoreCase(text, "0x");
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (hex ? 2 : 0), text.end(), value, hex ? 16 : 10);
  const std::string remedy = absl::StrCat(": give a whole number from ", min, " to ", max);
  if (error == std::errc::invalid_argument || end != text.end()) {
    return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not a valid ", what, remedy));
  }
  if (error != std::errc() || value < min || value > max) {
    return absl::InvalidArgumentError(absl::StrCat(what, " ", text, " is out of range", remedy));
  }
  return value;
}

absl::StatusOr<Ports> ParsePorts(absl::string_view text) {
  // From 1, so that "-5" is reported as a bad port and not as a range with no start.
  const size_t dash = text.find('-', 1);
  const auto first = ParseNumber(text.substr(0, dash), "port", 0, UINT16_MAX);
  if (!first.ok()) return first.status();
  const auto last = dash == absl::string_view::npos
                        ? first
                        : ParseNumber(text.substr(dash + 1), "port", 0, UINT16_MAX);
  if (!last.ok()) return last.status();
  if (*last < *first) {
    return absl::InvalidArgumentError(
        absl::StrCat("port range ", text, " runs backwards: write ", *last, "-", *first));
  }
  return Ports{static_cast<uint16_t>(*first), static_cast<uint16_t>(*last)};
}

absl::StatusOr<std::vector<std::string>> SplitList(absl::string_view flag,
                                                   const std::vector<std::string>& occurrences) {
  std::vector<std::string> items;
  std::set<absl::string_view> seen;
  for (const std::string& occurrence : occurrences) {
    for (absl::string_view item : absl::StrSplit(occurrence, ',')) {
      item = absl::StripAsciiWhitespace(item);
      if (item.empty()) {
        return absl::InvalidArgumentError(
            absl::StrCat(flag, " has an empty value: give it one, or remove the stray comma"));
      }
      if (seen.insert(item).second) items.emplace_back(item);
    }
  }
  return items;
}

}  // namespace nicd
