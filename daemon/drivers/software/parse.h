// Reads from a frame's headers what a card would: the key for matching, the types and the hash.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "daemon/flow/pattern.h"
#include "daemon/flow/rss.h"

namespace nicd::software {

inline constexpr uint32_t kMaxVlanTags = 4;
inline constexpr uint32_t kMaxExtensionHeaders = 8;

// Parsing stops at the first header that is cut short or malformed, and later fields stay 0.
struct Parsed {
  Key key;
  uint16_t flags;      // kIpv4, kIpv6, kTcp, kUdp and kFragment of shm::Flag.
  uint16_t ip_offset;  // 0 without a whole IP header.
  uint16_t l4_offset;  // 0 without kTcp or kUdp.
};

void Parse(const uint8_t* frame, uint32_t length, Parsed& parsed);

// The Toeplitz hash of each value of a 16-bit word's high byte, then of its low byte.
inline constexpr auto kToeplitz = [] {
  constexpr uint32_t kWindow = uint32_t{kRssKeyWord} << 16 | kRssKeyWord;
  std::array<std::array<uint32_t, 256>, 2> table = {};
  for (int bit = 0; bit < 16; ++bit) {
    for (uint32_t value = 0; value < 256; ++value) {
      if ((value << bit % 8 & 0x80) != 0) table[bit / 8][value] ^= std::rotl(kWindow, bit);
    }
  }
  return table;
}();

// With a key that repeats every 16 bits, the hash of the fields is that of their words' XOR.
inline uint32_t Hash(const Key& key, bool with_ports) {
  static_assert(offsetof(Key, dst_ip) == 0 && offsetof(Key, src_ip) == 16 &&
                std::endian::native == std::endian::little);
  std::array<uint64_t, 4> words;
  std::memcpy(words.data(), &key, sizeof words);
  uint64_t folded = words[0] ^ words[1] ^ words[2] ^ words[3];
  folded ^= folded >> 32;
  folded ^= folded >> 16;
  const uint32_t ports = with_ports ? key.dst_port ^ key.src_port : 0;
  return kToeplitz[0][(folded ^ ports >> 8) & 0xff] ^ kToeplitz[1][(folded >> 8 ^ ports) & 0xff];
}

}  // namespace nicd::software
