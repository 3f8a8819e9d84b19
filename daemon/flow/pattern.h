// Rules as values and masks, which is all that a card can match.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "daemon/flow/rule.h"

namespace nicd {

// The fields of a packet that rules can match. Numbers are in host order.
struct Key {
  enum Trait : uint8_t {
    kTagged = 1,    // It has a VLAN tag.
    kHasPorts = 2,  // TCP or UDP, and no fragment.
  };

  IpBytes dst_ip;
  IpBytes src_ip;
  Mac dst_mac;
  Mac src_mac;
  uint16_t ethertype;
  uint16_t vlan;
  uint16_t dst_port;
  uint16_t src_port;
  uint8_t protocol;
  uint8_t traits;
  // Of the packet in a tunnel. No rule has these; a card's entries do, to choose the hash.
  uint8_t inner_ip_version;
  uint8_t inner_protocol;

  bool operator==(const Key&) const = default;
};
static_assert(sizeof(Key) == 56 && std::has_unique_object_representations_v<Key>);

// A packet matches when its key, masked, equals the value.
struct Pattern {
  Key value;
  Key mask;

  bool operator==(const Pattern&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Pattern& pattern) {
    return H::combine_contiguous(std::move(state), reinterpret_cast<const char*>(&pattern),
                                 sizeof pattern);
  }
};

// No driver takes more for the flows of one interface, or for one rank of its mirrors.
inline constexpr size_t kMaxPatterns = 1 << 20;

// Disjoint patterns that together match what `match` does. Any that involve IP name one family.
std::vector<Pattern> Expand(const Match& match);

// The number of those, without making them.
size_t CountPatterns(const Match& match);

Pattern WithEthertype(Pattern pattern, uint16_t ethertype);

// 16 patterns, which may overlap, for what `pattern` matches in every ethertype but IPv4 and IPv6.
std::vector<Pattern> WithoutIp(Pattern pattern);

// Likewise 8, for every value of a `protocol` field but TCP and UDP.
std::vector<Pattern> WithoutTcpAndUdp(Pattern pattern, uint8_t Key::*protocol);

}  // namespace nicd
