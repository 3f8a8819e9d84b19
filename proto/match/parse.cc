#include "proto/match/parse.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/size.h"
#include "base/status.h"

namespace nicd {
namespace {

std::optional<uint16_t> PortOfService(absl::string_view name) {
  servent entry = {};
  servent* found = nullptr;
  std::array<char, 1024> strings;
  getservbyname_r(absl::AsciiStrToLower(name).c_str(), nullptr, &entry, strings.data(),
                  strings.size(), &found);
  return found != nullptr ? std::optional(ntohs(found->s_port)) : std::nullopt;
}

}  // namespace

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

absl::StatusOr<uint64_t> ParsePositiveSize(const std::string& text, uint64_t max) {
  NICD_ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(text));
  if (bytes == 0) return Invalid("must be more than 0");
  if (bytes > max) return Invalid(text, " is too large");
  return bytes;
}

absl::StatusOr<double> ParseFactor(absl::string_view text) {
  double factor = 0;
  if (absl::SimpleAtod(absl::StripSuffix(text, "x"), &factor) && std::isnormal(factor) &&
      factor > 0)
    return factor;
  return Invalid("must be a number above 0, such as 1 or 0.5");
}

absl::StatusOr<Ports> ParsePorts(absl::string_view text) {
  // From 1, so that "-5" is reported as a bad port and not as a range with no start.
  const size_t sign = text.find_first_of("-:+", 1);
  const auto number = [](absl::string_view digits) {
    return ParseNumber(absl::StripAsciiWhitespace(digits), "port", 0, UINT16_MAX);
  };
  const absl::StatusOr<uint64_t> first = number(text.substr(0, sign));
  if (!first.ok()) {
    if (std::ranges::none_of(text, absl::ascii_isalpha)) return first.status();
    if (const std::optional<uint16_t> port = PortOfService(text)) return Ports{*port, *port};
    return Invalid(first.status().message(), ", or a name in /etc/services");
  }
  if (sign == absl::string_view::npos) return Ports(*first, *first);
  NICD_ASSIGN_OR_RETURN(uint64_t last, number(text.substr(sign + 1)));
  if (text[sign] == '+') last += *first;
  if (last > UINT16_MAX) return Invalid("port range ", text, " runs past 65535");
  if (last < *first)
    return Invalid("port range ", text, " runs backwards: write ", last, "-", *first);
  return Ports(*first, last);
}

absl::StatusOr<uint16_t> ParseEthertype(absl::string_view text,
                                        std::vector<std::string>& warnings) {
  const std::map<std::string, uint16_t> names = {{"ip", 0x0800},   {"ipv4", 0x0800},
                                                 {"arp", 0x0806},  {"ipv6", 0x86dd},
                                                 {"lldp", 0x88cc}, {"ptp", 0x88f7}};
  if (const auto named = names.find(absl::AsciiStrToLower(text)); named != names.end())
    return named->second;

  std::string digits(text);
  const bool hyphenated = digits.size() == 5 && digits[2] == '-';
  if (hyphenated) digits.erase(2, 1);
  const bool four = digits.size() == 4 && std::ranges::all_of(digits, absl::ascii_isxdigit);
  // In decimal, four digits with a leading zero would be a length and no ethertype.
  const bool hex =
      four && (hyphenated || digits[0] == '0' || !std::ranges::all_of(digits, absl::ascii_isdigit));
  NICD_ASSIGN_OR_RETURN(const uint64_t type,
                        ParseNumber(hex ? "0x" + digits : text, "ethertype", 0, UINT16_MAX));
  const auto is_known = [&](const auto& name) { return name.second == type; };
  if (four && !hex && std::ranges::none_of(names, is_known)) {
    warnings.push_back(absl::StrFormat(
        "ethertype %s is read as decimal, which is 0x%04x; if it is hexadecimal, write 0x%s", text,
        type, text));
  }
  return type;
}

std::string WithPlainPunctuation(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"\u2010", "-"},
                                    {"\u2011", "-"},
                                    {"\u2013", "-"},
                                    {"\u2014", "-"},
                                    {"\u2212", "-"},
                                    {"\u00a0", " "},
                                    {"\u202f", " "},
                                    {"\u200b", ""},
                                    {"\ufeff", ""}});
}

absl::StatusOr<std::vector<std::string>> SplitList(absl::string_view flag,
                                                   const std::vector<std::string>& occurrences) {
  std::vector<std::string> items;
  std::set<absl::string_view> seen;
  for (const std::string& occurrence : occurrences) {
    std::vector<absl::string_view> lines = absl::StrSplit(occurrence, '\n', absl::SkipWhitespace());
    if (lines.empty()) lines.emplace_back("");
    for (const absl::string_view line : lines) {
      for (absl::string_view item : absl::StrSplit(line, ',')) {
        item = absl::StripAsciiWhitespace(item);
        if (item.empty())
          return Invalid(flag, " has an empty value: give it one, or remove the stray comma");
        if (seen.insert(item).second) items.emplace_back(item);
      }
    }
  }
  return items;
}

}  // namespace nicd
