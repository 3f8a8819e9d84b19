// How every driver spreads a flow over its queues. docs/guide/spreading.md is the manual.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "daemon/flow/rule.h"

namespace nicd {

struct alignas(4) Hashing {
  enum class Kind : uint8_t {
    kLegacy,     // The symmetric key, and the hash's low bits choose the queue.
    kSymmetric,  // But multicast, which has no way back, takes the one-way key.
    kOneWay,
  };

  Kind kind = Kind::kLegacy;
  bool ports = false;
  bool inner = false;  // Never with kLegacy.
  bool groups = true;  // Whether kSymmetric tells multicast from the rest.

  bool legacy() const { return kind == Kind::kLegacy; }
  // Whether a packet of this protocol takes the one-way key if it goes to a group. For the rarer
  // protocols that is not worth a card's entries.
  bool GroupsGoOneWay(uint8_t protocol) const {
    return kind == Kind::kSymmetric && groups &&
           (ports ? Protocol{protocol} == Protocol::kUdp : Protocol{protocol} != Protocol::kTcp);
  }

  bool operator==(const Hashing&) const = default;
};

inline constexpr uint16_t kVxlanPort = 4789;

const char* Name(Hashing::Kind kind);

// Whether the rules can match both directions of some unicast conversation.
bool HaveWayBack(std::span<const Rule> rules);

// A card takes several entries for a rule whose packets have different hashes. So a flow with very
// many such rules does without ports, or without the key for groups, and fits as the legacy hash
// does.
Hashing Afford(Hashing hashing, std::span<const Rule> rules, bool mirror);

// A pinned rule needs its queue to exist, and must be the only one that could send a packet
// elsewhere.
absl::Status CheckPins(std::span<const Rule> rules, uint32_t queues);

using RssKey = std::array<uint8_t, 40>;

// A Toeplitz key that repeats every 16 bits hashes both directions of a connection alike. This one
// has an odd number of bits set, so it loses nothing of the 16 bits into which the fields fold.
inline constexpr uint16_t kSymmetricKeyWord = 0x6d5a;

constexpr RssKey SymmetricKey() {
  RssKey key = {};
  for (size_t i = 0; i < key.size(); ++i)
    key[i] = i % 2 == 0 ? kSymmetricKeyWord >> 8 : kSymmetricKeyWord & 0xff;
  return key;
}

// A symmetric key cancels what two fields have in common, as in a feed from 10.0.0.i to 239.1.2.i.
// These bytes were found by annealing, for runs of addresses and ports that count up alone or
// together, over 2 to 64 queues. IPv6 has the same ones for its ports and the ends of its
// addresses.
constexpr RssKey OneWayKey(bool ipv6) {
  constexpr std::array<uint8_t, 16> kFound = {0x44, 0xae, 0x98, 0xa1, 0x3d, 0x60, 0xe7, 0x0f,
                                              0xcd, 0x5a, 0x6d, 0x5a, 0x00, 0xc2, 0xd9, 0xc2};
  constexpr std::array<uint8_t, 20> kFiller = {0x24, 0x3f, 0x6a, 0x88, 0x85, 0xa3, 0x08,
                                               0xd3, 0x13, 0x19, 0x8a, 0x2e, 0x03, 0x70,
                                               0x73, 0x44, 0xa4, 0x09, 0x38, 0x22};
  RssKey key = {};
  if (!ipv6) {
    std::ranges::copy(kFound, key.begin());
    return key;
  }
  auto* to = std::copy_n(kFiller.begin(), 12, key.begin());
  to = std::copy_n(kFound.begin(), 8, to);
  to = std::copy_n(kFiller.begin() + 12, 8, to);
  std::copy_n(kFound.begin() + 4, 12, to);
  return key;
}

// What a byte with this value, at this offset of the input, adds to the Toeplitz hash.
constexpr uint32_t ToeplitzOfByte(const RssKey& key, size_t offset, uint8_t value) {
  uint64_t window = 0;
  for (size_t i = 0; i < 5; ++i) window = window << 8 | key[offset + i];
  uint32_t hash = 0;
  for (int bit = 0; bit < 8; ++bit) hash ^= (value >> bit & 1) != 0 ? window >> (bit + 1) : 0;
  return hash;
}

// Large enough that with any count of queues the shares differ by 1/32 at most.
inline constexpr uint32_t kRssTableEntries = 2048;

// The queue for each value of a hash's low bits.
using RssTable = std::array<uint8_t, kRssTableEntries>;
RssTable MakeRssTable(uint32_t queues, bool legacy);

}  // namespace nicd
