// How every driver spreads a flow over its queues.
#pragma once

#include <array>
#include <cstdint>

namespace nicd {

// A Toeplitz key that repeats every 16 bits hashes both directions of a connection alike. This one
// has an odd number of bits set, so it loses nothing of the 16 bits into which the fields fold.
inline constexpr uint16_t kRssKeyWord = 0x6d5a;

constexpr std::array<uint8_t, 40> RssKey() {
  std::array<uint8_t, 40> key = {};
  for (size_t i = 0; i < key.size(); ++i)
    key[i] = i % 2 == 0 ? kRssKeyWord >> 8 : kRssKeyWord & 0xff;
  return key;
}

// Large enough that with any count of queues the shares differ by 1/32 at most.
inline constexpr uint32_t kRssTableEntries = 2048;

constexpr uint32_t QueueOfHash(uint32_t hash, uint32_t queues) {
  return hash % kRssTableEntries % queues;
}

}  // namespace nicd
