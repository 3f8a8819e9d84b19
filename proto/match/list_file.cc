#include "proto/match/list_file.h"

#include <fcntl.h>
#include <iconv.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "proto/match/rules.h"
#include "shm/fd.h"

namespace nicd {
namespace {

using absl::string_view;
using Words = std::vector<std::string>;

// As PowerShell and Excel's "Unicode text" write. Nothing if it is not that after all.
std::optional<std::string> FromUtf16(std::string text) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"),
                                                          iconv_close);
  std::string utf8(2 * text.size(), '\0');
  char* from = text.data();
  char* to = utf8.data();
  size_t left = text.size();
  size_t room = utf8.size();
  if (iconv(converter.get(), &from, &left, &to, &room) == SIZE_MAX) return std::nullopt;
  return utf8.substr(0, utf8.size() - room);
}

// Wider than a valid address, so that a mistyped one is an error and is not taken for a label.
bool LooksLikeAddress(string_view word) {
  const auto count = [word](char c) { return std::ranges::count(word, c); };
  if (absl::StartsWithIgnoreCase(word, "udp:") || absl::StartsWithIgnoreCase(word, "rtp:"))
    return word.size() > 4;
  const bool date = count('.') == 2 && count(':') == 0;
  return (count('.') >= 2 && !date && std::ranges::any_of(word, absl::ascii_isdigit)) ||
         (date && word.find('.') == 3 && absl::ascii_isdigit(word[0])) ||
         absl::StrContains(word, "::") || count(':') >= 7;
}

bool LooksLikePort(string_view word) {
  return absl::ascii_isdigit(word[0]) && word.find_first_not_of("0123456789.+-") == word.npos &&
         !LooksLikeAddress(word);
}

// "A : 1" and "A - B" are each one word.
Words SplitIntoWords(string_view line) {
  Words words;
  const auto is_sign = [](string_view word) { return word == ":" || word == "-" || word == "+"; };
  for (const string_view cell : absl::StrSplit(line, absl::ByAnyChar(",;|\t\"'()"))) {
    const Words parts = absl::StrSplit(cell, ' ', absl::SkipEmpty());
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool after_value =
          i > 0 && (LooksLikeAddress(words.back()) || LooksLikePort(words.back()));
      const bool before_value = LooksLikePort(parts[i]) || LooksLikeAddress(parts[i]);
      if (after_value && is_sign(parts[i]) && i + 1 < parts.size() &&
          (LooksLikeAddress(parts[i + 1]) ? parts[i] == "-" : LooksLikePort(parts[i + 1]))) {
        words.back() += parts[i] + parts[i + 1];
        ++i;
      } else if (after_value && before_value && words.back().ends_with(':') &&
                 !words.back().ends_with("::")) {
        words.back() += parts[i];
      } else {
        words.push_back(parts[i]);
      }
    }
  }
  return words;
}

absl::Status ParseLine(string_view line, std::vector<Endpoint>& endpoints) {
  const Words words = SplitIntoWords(line);
  for (auto word = std::ranges::find_if(words, LooksLikeAddress); word != words.end();) {
    const auto next = std::find_if(word + 1, words.end(), LooksLikeAddress);
    NICD_ASSIGN_OR_RETURN(std::vector<Endpoint> found, ParseEndpoints(*word));
    std::optional<Ports> ports = found.front().ports;
    if (!ports) {  // It may be in a column of its own.
      const auto numbers = std::count_if(word + 1, next, LooksLikePort);
      if (numbers > 1 || (numbers == 0 && std::any_of(words.begin(), word, LooksLikePort))) {
        return Invalid("cannot tell which number is the port of ", Quoted(*word),
                       "; write GROUP:PORT, or keep only those two columns, in that order");
      }
      if (numbers == 1) {
        NICD_ASSIGN_OR_RETURN(ports, ParsePorts(*std::find_if(word + 1, next, LooksLikePort)));
      }
    }
    for (Endpoint& endpoint : found) endpoints.emplace_back(endpoint).ports = ports;

    // A source's column, or a forgotten port, would match far more than was meant.
    const Endpoint& first = endpoints.front();
    if (ports.has_value() != first.ports.has_value()) {
      return Invalid(Quoted(*word), ports ? " has a port and " : " has no port and ",
                     ToString(first.prefix), ports ? " has none" : " has one",
                     "; list only destinations, and give a port to all or to none");
    }
    if (found.front().prefix.IsMulticast() != first.prefix.IsMulticast()) {
      return Invalid("only one of ", Quoted(*word), " and ", ToString(first.prefix),
                     " is a multicast group; give sources with --src, or use a file for each kind");
    }
    if (endpoints.size() > kMaxExpandedRules)
      return Invalid("a list can have ", kMaxExpandedRules, " entries; use ranges or prefixes");
    word = next;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Endpoint>> ParseList(string_view contents, const std::string& path) {
  const bool utf16 =
      absl::StartsWith(contents, "\xff\xfe") || absl::StartsWith(contents, "\xfe\xff");
  const std::optional<std::string> decoded =
      utf16 ? FromUtf16(std::string(contents)) : std::string(contents);
  if (!decoded || absl::StrContains(*decoded, '\0'))
    return Invalid(path, " is not text; save it as CSV or plain text, in UTF-8");
  const std::string text = WithPlainPunctuation(*decoded);
  std::vector<Endpoint> endpoints;
  size_t number = 0;
  for (string_view line : absl::StrSplit(text, absl::StrContains(text, '\n') ? '\n' : '\r')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    const bool comment = absl::StartsWith(line, "//") || absl::StartsWith(line, "; ");
    if (comment) continue;
    NICD_RETURN_IF_ERROR(WithContext(absl::StrCat(path, ":", number), ParseLine(line, endpoints)));
  }
  if (endpoints.empty())
    return Invalid(path, " lists no address; write one GROUP:PORT on each line");
  return endpoints;
}

absl::StatusOr<std::vector<Endpoint>> ReadList(const std::string& path) {
  const shm::Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  std::string contents;
  std::array<char, 16384> piece;
  for (ssize_t count = 0; fd && (count = read(fd.get(), piece.data(), piece.size())) >= 0;) {
    if (count == 0) return ParseList(contents, path);
    if (contents.append(piece.data(), count).size() > kMaxListBytes)
      return Invalid(path, " is larger than the ", BytesText(kMaxListBytes),
                     " that a list can have");
  }
  const std::string cause = ErrorText(errno);
  return Invalid("cannot read the list ", Quoted(path), ": ", cause);
}

}  // namespace nicd
