#include "base/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace nicd {
namespace {

bool ReadAddress(const std::string& text, bool ipv6, IpBytes& bytes) {
  return text.find('\0') == std::string::npos &&
         inet_pton(ipv6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) == 1;
}

absl::Status NoAddress(absl::string_view text, absl::string_view address) {
  std::vector<std::string> octets = absl::StrSplit(address, '.');
  for (std::string& octet : octets) {
    if (!octet.empty()) octet.erase(0, std::min(octet.find_first_not_of('0'), octet.size() - 1));
  }
  const std::string unpadded = absl::StrJoin(octets, ".");
  if (IpBytes ignored; ReadAddress(unpadded, /*ipv6=*/false, ignored)) {
    return Invalid(Quoted(text),
                   " is ambiguous, since some programs read a leading zero as octal; ", "write ",
                   unpadded, text.substr(address.size()));
  }
  return Invalid(Quoted(text),
                 " is not an IP address; write it like 192.0.2.1, 10.0.0.0/8 or 2001:db8::/32");
}

// A number of bits or, for IPv4, a netmask.
std::optional<uint32_t> ReadLength(const std::string& text, bool ipv6) {
  if (IpBytes mask = {}; !ipv6 && ReadAddress(text, ipv6, mask)) {
    const auto bits = static_cast<uint32_t>(mask[0] << 24 | mask[1] << 16 | mask[2] << 8 | mask[3]);
    if (std::countl_one(bits) == std::popcount(bits)) return std::popcount(bits);
  }
  uint32_t length = 0;
  return absl::SimpleAtoi(text, &length) ? std::optional(length) : std::nullopt;
}

}  // namespace

Prefix Prefix::Of(std::span<const uint8_t> address) {
  Prefix host = {.ipv6 = address.size() == 16, .length = static_cast<uint8_t>(8 * address.size())};
  std::ranges::copy(address, host.bytes.begin());
  return host;
}

IpBytes Prefix::Mask() const {
  IpBytes mask = {};
  std::fill_n(mask.begin(), length / 8, 0xff);
  if (length % 8 != 0) mask[length / 8] = 0xff00 >> length % 8;
  return mask;
}

bool Prefix::IsMulticast() const {
  return ipv6 ? length >= 8 && bytes[0] == 0xff : length >= 4 && bytes[0] >> 4 == 0xe;
}

bool Prefix::HasMulticast() const {
  return Overlaps(ipv6 ? Prefix{true, 8, {0xff}} : Prefix{false, 4, {0xe0}});
}

bool Prefix::Overlaps(const Prefix& other) const {
  if (ipv6 != other.ipv6) return false;
  const uint32_t bits = std::min(length, other.length);
  const uint32_t whole = bits / 8;
  return std::equal(bytes.begin(), bytes.begin() + whole, other.bytes.begin()) &&
         (bits % 8 == 0 || (bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0);
}

Prefix Prefix::Host(uint32_t index) const {
  Prefix host = *this;
  host.length = ipv6 ? 128 : 32;
  for (int i = 0; i < 4; ++i) host.bytes[host.length / 8 - 1 - i] |= index >> 8 * i & 0xff;
  return host;
}

absl::StatusOr<Prefix> ParsePrefix(absl::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  Prefix prefix = {.ipv6 = parts[0].find(':') != std::string::npos};
  if (!ReadAddress(parts[0], prefix.ipv6, prefix.bytes)) return NoAddress(text, parts[0]);
  const uint32_t longest = prefix.host_bits();
  const uint32_t length =
      parts.size() == 2 ? ReadLength(parts[1], prefix.ipv6).value_or(UINT32_MAX) : longest;
  if (length > longest)
    return Invalid("the prefix length in ", Quoted(text), " must be from 0 to ", longest);
  prefix.length = length;
  const IpBytes given = prefix.bytes;
  std::ranges::transform(given, prefix.Mask(), prefix.bytes.begin(), std::bit_and<>());
  if (prefix.bytes != given) {
    return Invalid(Quoted(text), " has bits set beyond its prefix; write ", ToString(prefix),
                   " for the network, or ", parts[0], " for the one address");
  }
  return prefix;
}

std::string ToString(const Prefix& prefix) {
  std::array<char, INET6_ADDRSTRLEN> text = {};
  inet_ntop(prefix.ipv6 ? AF_INET6 : AF_INET, prefix.bytes.data(), text.data(), text.size());
  return prefix.host_bits() == 0 ? text.data() : absl::StrCat(text.data(), "/", prefix.length);
}

// RFC 1112 and RFC 2464.
Mac MacOfGroup(const Prefix& group) {
  const IpBytes& ip = group.bytes;
  if (group.ipv6) return {0x33, 0x33, ip[12], ip[13], ip[14], ip[15]};
  return {0x01, 0x00, 0x5e, static_cast<uint8_t>(ip[1] & 0x7f), ip[2], ip[3]};
}

absl::StatusOr<Mac> ParseMac(absl::string_view text) {
  const std::vector<absl::string_view> groups = absl::StrSplit(text, absl::ByAnyChar(":-. "));
  std::string digits;
  bool even = true;
  for (const absl::string_view group : groups) {
    const bool unpadded = groups.size() == 6 && group.size() == 1;
    even &= unpadded || group.size() * groups.size() == 12;
    absl::StrAppend(&digits, unpadded ? "0" : "", group);
  }
  if (!even || groups.size() > 6 || !std::ranges::all_of(digits, absl::ascii_isxdigit))
    return Invalid(Quoted(text), " is not a MAC address; write it like 02:00:5e:10:00:01");
  Mac mac = {};
  for (size_t i = 0; i < mac.size(); ++i)
    std::from_chars(&digits[2 * i], &digits[2 * i + 2], mac[i], 16);
  return mac;
}

std::string ToString(const Mac& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

}  // namespace nicd
