// A rule as a plain value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/address.h"

namespace nicd {

inline constexpr uint16_t kEthertypeIpv4 = 0x0800;
inline constexpr uint16_t kEthertypeIpv6 = 0x86dd;

// 802.1Q, 802.1ad, and what switches used for the latter before it had a number.
constexpr bool IsVlanTag(uint16_t type) {
  return type == 0x8100 || type == 0x88a8 || type == 0x9100;
}

// Cards tag packets with 24 bits, and 0 means no tag.
inline constexpr uint32_t kMaxRuleId = (1 << 24) - 1;

// How many mirrors can overlap one another.
inline constexpr uint32_t kMirrorRanks = 8;

enum class Protocol : uint8_t { kAny = 0, kTcp = 6, kUdp = 17 };

struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0xffff;

  bool any() const { return first == 0 && last == 0xffff; }
  bool operator==(const PortRange&) const = default;
};

// A packet matches when it agrees with every field that is set. A fragment has no ports.
struct Match {
  Protocol protocol = Protocol::kAny;
  PortRange dst_ports;
  PortRange src_ports;
  std::optional<uint16_t> ethertype;  // After the last tag.
  std::optional<uint16_t> vlan;       // In the outer tag.
  std::optional<Prefix> dst;
  std::optional<Prefix> src;
  std::optional<Mac> dst_mac;
  std::optional<Mac> src_mac;

  bool operator==(const Match&) const = default;
};

struct Rule {
  uint32_t id = 0;
  Match match;
  bool join = false;  // Whether to join the multicast groups of `match.dst`.
  // In a mirror, its priority. Rules of two mirrors differ in it if they overlap, and two rules of
  // one mirror then agree, since each priority yields a copy.
  std::optional<uint8_t> rank;
  std::optional<uint8_t> queue;  // If it is pinned to one.

  bool operator==(const Rule&) const = default;
};

// Fills in what the fields imply (an address its ethertype, a multicast destination UDP), and
// refuses a match that contradicts itself. Everything else expects its result.
absl::StatusOr<Match> Complete(Match match);

bool MayBeIp(const Match& match);

// Whether some packet could match both.
bool Overlap(const Match& a, const Match& b);

// In nicctl's flags.
std::string ToString(const Match& match);

// "udp-12345".
std::string SuggestName(const Match& match);

}  // namespace nicd
