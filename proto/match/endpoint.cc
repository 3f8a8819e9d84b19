#include "proto/match/endpoint.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace nicd {
namespace {

using absl::string_view;
using Number = absl::uint128;

Number NumberOf(const Prefix& host) {
  Number number = 0;
  for (const uint8_t byte : host.address()) number = number << 8 | byte;
  return number;
}

Number LowBits(uint32_t bits) { return bits == 128 ? ~Number(0) : (Number(1) << bits) - 1; }

std::vector<Prefix> Cover(const Prefix& first, Number last) {
  std::vector<Prefix> prefixes;
  for (Number at = NumberOf(first);; ++at) {
    uint32_t bits = first.length;
    while ((at & LowBits(bits)) != 0 || (at | LowBits(bits)) > last) --bits;
    Prefix& prefix = prefixes.emplace_back(first);
    prefix.length -= bits;
    for (int shift = first.length - 8, i = 0; shift >= 0; shift -= 8)
      prefix.bytes[i++] = static_cast<uint8_t>(at >> shift);
    if ((at |= LowBits(bits)) == last) return prefixes;
  }
}

absl::StatusOr<Prefix> ParseHost(string_view text) {
  NICD_ASSIGN_OR_RETURN(const Prefix host, ParsePrefix(absl::StripAsciiWhitespace(text)));
  if (host.host_bits() == 0) return host;
  return Invalid("a range has single addresses at its ends, not ", Quoted(text));
}

absl::StatusOr<std::vector<Prefix>> ParseAddresses(string_view text) {
  const size_t sign = text.find_first_of("+-");
  if (sign == string_view::npos) {
    NICD_ASSIGN_OR_RETURN(const Prefix prefix, ParsePrefix(text));
    return std::vector{prefix};
  }
  NICD_ASSIGN_OR_RETURN(const Prefix first, ParseHost(text.substr(0, sign)));
  const string_view rest = absl::StripAsciiWhitespace(text.substr(sign + 1));
  if (text[sign] == '+') {
    NICD_ASSIGN_OR_RETURN(const uint64_t more,
                          ParseNumber(rest, "count of further addresses", 0, UINT32_MAX));
    if (more > LowBits(first.length) - NumberOf(first))
      return Invalid(Quoted(text), " runs past the last address");
    return Cover(first, NumberOf(first) + more);
  }
  // As in 239.1.2.0-7.
  const bool last_octet = !first.ipv6 && !absl::StrContains(rest, '.');
  const string_view shared = last_octet ? text.substr(0, text.rfind('.') + 1) : "";
  NICD_ASSIGN_OR_RETURN(const Prefix last, ParseHost(absl::StrCat(shared, rest)));
  if (last.ipv6 != first.ipv6) return Invalid(Quoted(text), " mixes IPv4 and IPv6");
  if (last < first) {
    return Invalid("the range ", Quoted(text), " runs backwards: write ", ToString(last), "-",
                   ToString(first));
  }
  return Cover(first, NumberOf(last));
}

struct Parts {
  std::string addresses;
  std::optional<string_view> ports;
};

Parts SplitOffPorts(string_view text) {
  size_t mark = string_view::npos;
  if (absl::StartsWith(text, "[")) {
    mark = text.find(':', text.rfind(']'));
  } else if (std::ranges::count(text, ':') == 1) {
    mark = text.find(':');
  } else if (std::ranges::count(text, '.') == 4 && text.find_first_of(":/+-") == mark) {
    mark = text.rfind('.');  // As tcpdump prints it.
  }
  Parts parts = {std::string(absl::StripAsciiWhitespace(text.substr(0, mark)))};
  std::erase_if(parts.addresses, [](char c) { return c == '[' || c == ']'; });
  if (mark != string_view::npos) parts.ports = absl::StripAsciiWhitespace(text.substr(mark + 1));
  return parts;
}

}  // namespace

absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(string_view text) {
  const bool url =
      absl::StartsWithIgnoreCase(text, "udp://") || absl::StartsWithIgnoreCase(text, "rtp://");
  if (url) text = absl::StripPrefix(text.substr(6), "@");
  const Parts parts = SplitOffPorts(text);
  const absl::StatusOr<std::vector<Prefix>> prefixes = ParseAddresses(parts.addresses);
  if (!prefixes.ok()) {
    const size_t colon = text.rfind(':');
    const string_view head = text.substr(0, colon);
    if (absl::StrContains(head, ':') && ParsePrefix(head).ok() &&
        ParsePorts(text.substr(colon + 1)).ok()) {
      return Invalid("an IPv6 address with a port goes in brackets: write [", head, "]",
                     text.substr(colon));
    }
    return prefixes.status();
  }
  Endpoint endpoint = {.udp = url};
  if (parts.ports) {
    NICD_ASSIGN_OR_RETURN(endpoint.ports, ParsePorts(*parts.ports));
  }
  std::vector<Endpoint> endpoints;
  for (const Prefix& prefix : *prefixes) endpoints.emplace_back(endpoint).prefix = prefix;
  return endpoints;
}

}  // namespace nicd
