// IP prefixes and MAC addresses.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>

#include "base/status.h"

namespace nicd {

using Mac = std::array<uint8_t, 6>;
using IpBytes = std::array<uint8_t, 16>;  // In network order; IPv4 takes the first four.

struct Prefix {
  bool ipv6 = false;
  uint8_t length = 0;
  IpBytes bytes = {};  // Zero beyond `length` bits.

  // The single address in these 4 or 16 bytes.
  static Prefix Of(std::span<const uint8_t> address);

  uint32_t host_bits() const { return (ipv6 ? 128 : 32) - length; }
  std::span<const uint8_t> address() const { return std::span(bytes).first(ipv6 ? 16 : 4); }
  IpBytes Mask() const;
  bool IsMulticast() const;
  bool HasMulticast() const;  // Whether some of its addresses are.
  bool Overlaps(const Prefix& other) const;
  // The single address that lies `index` above the first.
  Prefix Host(uint32_t index) const;

  auto operator<=>(const Prefix&) const = default;
};

// "10.0.0.0/8", "10.0.0.0/255.0.0.0", "ff05::2".
absl::StatusOr<Prefix> ParsePrefix(absl::string_view text);
std::string ToString(const Prefix& prefix);

// The Ethernet address that a multicast group's packets go to.
Mac MacOfGroup(const Prefix& group);

// 01:00:5e:01:02:03, 01-00-5E-01-02-03, 1:0:5e:1:2:3, 0100.5e01.0203 or 01005e010203.
absl::StatusOr<Mac> ParseMac(absl::string_view text);
std::string ToString(const Mac& mac);

}  // namespace nicd
