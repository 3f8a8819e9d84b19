#include "daemon/flow/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "daemon/util/text.h"

namespace nicd {

IpBytes Prefix::Mask() const {
  IpBytes mask = {};
  std::fill_n(mask.begin(), length / 8, 0xff);
  if (length % 8 != 0) mask[length / 8] = 0xff00 >> length % 8;
  return mask;
}

bool Prefix::IsMulticast() const {
  return ipv6 ? length >= 8 && bytes[0] == 0xff : length >= 4 && bytes[0] >> 4 == 0xe;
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
  if (parts[0].find('\0') != std::string::npos ||
      inet_pton(prefix.ipv6 ? AF_INET6 : AF_INET, parts[0].c_str(), prefix.bytes.data()) != 1) {
    return Invalid(Quoted(text),
                   " is not an IP address; write it like 192.0.2.1, 10.0.0.0/8 or 2001:db8::/32");
  }
  const uint32_t longest = prefix.host_bits();
  uint32_t length = longest;
  if (parts.size() == 2 && (!absl::SimpleAtoi(parts[1], &length) || length > longest)) {
    return Invalid("the prefix length in ", Quoted(text), " must be from 0 to ", longest);
  }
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

absl::StatusOr<Mac> ParseMac(absl::string_view text) {
  const std::vector<absl::string_view> pairs = absl::StrSplit(text, absl::ByAnyChar(":-"));
  Mac mac = {};
  bool valid = pairs.size() == mac.size();
  for (size_t i = 0; valid && i < mac.size(); ++i) {
    uint32_t value = 0;
    valid = pairs[i].size() == 2 && std::ranges::all_of(pairs[i], absl::ascii_isxdigit) &&
            absl::SimpleHexAtoi(pairs[i], &value);
    mac[i] = value;
  }
  if (!valid)
    return Invalid(Quoted(text), " is not a MAC address; write it like 02:00:5e:10:00:01");
  return mac;
}

std::string ToString(const Mac& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

}  // namespace nicd
