// IP prefixes and MAC addresses.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

#include "daemon/util/status.h"

namespace nicd {

using Mac = std::array<uint8_t, 6>;
using IpBytes = std::array<uint8_t, 16>;  // In network order; IPv4 takes the first four.

struct Prefix {
  bool ipv6 = false;
  uint8_t length = 0;
  IpBytes bytes = {};  // Zero beyond `length` bits.

  uint32_t host_bits() const { return (ipv6 ? 128 : 32) - length; }
  IpBytes Mask() const;
  bool IsMulticast() const;
  bool Overlaps(const Prefix& other) const;
  // The single address that lies `index` above the first.
  Prefix Host(uint32_t index) const;

  auto operator<=>(const Prefix&) const = default;
};

// "10.0.0.0/8", "ff05::2".
absl::StatusOr<Prefix> ParsePrefix(absl::string_view text);
std::string ToString(const Prefix& prefix);

// Six pairs of hex digits, separated by colons or hyphens.
absl::StatusOr<Mac> ParseMac(absl::string_view text);
std::string ToString(const Mac& mac);

}  // namespace nicd
