#include "daemon/config/old_spellings.h"

#include <algorithm>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "daemon/config/nesting.h"

namespace nicd::config {
namespace {

constexpr size_t kLongestTried = 200;
constexpr size_t kMostWarnings = 100;

// Up to and with the first line end that lies outside every string.
absl::string_view FirstLine(absl::string_view text) {
  size_t at = 0;
  while ((at = text.find_first_of("\"'#\n", at)) < text.size() && text[at] != '\n')
    at = text[at] == '#' ? text.find('\n', at) : at + StringLength(text.substr(at));
  return text.substr(0, std::min(at, text.size()) + 1);
}

// Digits alone, or after 0x, are a TOML integer.
bool IsInteger(const std::string& value) {
  return absl::StartsWith(value, "0x") ||
         (value[0] != '0' && std::ranges::all_of(value, absl::ascii_isdigit));
}

}  // namespace

std::string QuoteBareValues(absl::string_view text, const std::string& path,
                            std::vector<std::string>& warnings) {
  static const std::regex bare_size(
      R"((\s*(buffer|stride|split)\s*=\s*)(\d+ ?[kmgt]i?b?)(\s*(#.*)?\s*))", std::regex::icase);
  static const std::regex bare_type(R"((\s*(ethertype)\s*=\s*)((?:0x)?[\da-f]{3,4})(\s*(#.*)?\s*))",
                                    std::regex::icase);
  std::string quoted;
  for (size_t number = 1; !text.empty();) {
    const absl::string_view line = FirstLine(text);
    const char* const end = line.data() + line.size();
    std::cmatch parts;
    const bool bare = line.size() <= kLongestTried && absl::StrContains(line, '=') &&
                      (std::regex_match(line.data(), end, parts, bare_size) ||
                       std::regex_match(line.data(), end, parts, bare_type));
    absl::StrAppend(&quoted, bare ? parts.format("$1\"$3\"$4") : line);
    if (bare && !IsInteger(parts.str(3)) && warnings.size() < kMostWarnings)
      warnings.push_back(absl::StrCat(
          path, ":", number, ": ", parts.format("write $2 = \"$3\", in quotes, as TOML requires")));
    number += std::ranges::count(line, '\n');
    text.remove_prefix(line.size());
  }
  return quoted;
}

absl::StatusOr<std::string> ResolveName(
    const std::string& name, const std::function<absl::Status(const std::string&)>& exists,
    const std::function<void(const std::string&)>& warn) {
  const absl::Status as_written = exists(name);
  if (as_written.ok()) return name;
  std::string lower = absl::AsciiStrToLower(name);
  if (!exists(lower).ok()) return as_written;
  warn(absl::StrCat("there is no ", Quoted(name), ", so ", Quoted(lower),
                    " is allowed; write that"));
  return lower;
}

}  // namespace nicd::config
