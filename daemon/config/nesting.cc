#include "daemon/config/nesting.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace nicd::config {

size_t StringLength(absl::string_view text) {
  const char quote = text.front();
  const std::string triple(3, quote);
  const bool multiline = absl::StartsWith(text, triple);
  for (size_t at = multiline ? 3 : 1; at < text.size(); ++at) {
    if (text[at] == '\\' && quote == '"') {
      ++at;
    } else if (!multiline && (text[at] == quote || text[at] == '\n')) {
      return at + 1;
    } else if (multiline && text.substr(at, 3) == triple) {
      // Up to two more quotes are the string's own.
      return std::min({text.find_first_not_of(quote, at), at + 5, text.size()});
    }
  }
  return text.size();
}

absl::Status CheckNesting(absl::string_view text, const std::string& path) {
  int depth = 0;
  int parts = 1;
  for (size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at += StringLength(text.substr(at));
      continue;
    }
    if (c == '#') {
      at = text.find('\n', at);
      continue;
    }
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') depth = std::max(depth - 1, 0);
    if (c == '.') ++parts;
    if (absl::StrContains("=,[]{}\n", c)) parts = 1;
    if (depth > kMaxNesting || parts > kMaxNesting) {
      return Invalid(path, ":", 1 + std::ranges::count(text.substr(0, at), '\n'), ": ",
                     depth > kMaxNesting ? "brackets are nested" : "a dotted key is nested",
                     " too deeply; the limit is ", kMaxNesting, " levels");
    }
    ++at;
  }
  return absl::OkStatus();
}

}  // namespace nicd::config
