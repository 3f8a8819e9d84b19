// The Toeplitz hashes that a card computes, from tables.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "daemon/flow/pattern.h"
#include "daemon/flow/rss.h"

namespace nicd::software {

// For each offset in the input, the hash of each value of the byte there.
template <size_t kBytes>
constexpr auto ToeplitzTables(const RssKey& key) {
  std::array<std::array<uint32_t, 256>, kBytes> tables = {};
  for (size_t offset = 0; offset < kBytes; ++offset) {
    for (uint32_t value = 0; value < 256; ++value)
      tables[offset][value] = ToeplitzOfByte(key, offset, value);
  }
  return tables;
}

inline constexpr auto kSymmetricTables = ToeplitzTables<2>(SymmetricKey());

// With a key that repeats every 16 bits, the hash of the fields is that of their words' XOR.
inline uint32_t SymmetricHash(const Key& key, bool with_ports) {
  static_assert(offsetof(Key, dst_ip) == 0 && offsetof(Key, src_ip) == 16 &&
                std::endian::native == std::endian::little);
  std::array<uint64_t, 4> words;
  std::memcpy(words.data(), &key, sizeof words);
  uint64_t folded = words[0] ^ words[1] ^ words[2] ^ words[3];
  folded ^= folded >> 32;
  folded ^= folded >> 16;
  const uint32_t ports = with_ports ? key.dst_port ^ key.src_port : 0;
  return kSymmetricTables[0][(folded ^ ports >> 8) & 0xff] ^
         kSymmetricTables[1][(folded >> 8 ^ ports) & 0xff];
}

uint32_t OneWayHash(const Key& key, bool with_ports);

inline uint32_t Hash(const Key& key, Hashing hashing) {
  if (hashing.legacy()) [[likely]]
    return SymmetricHash(key, hashing.ports);
  const bool to_group =
      key.ethertype == kEthertypeIpv6 ? key.dst_ip[0] == 0xff : key.dst_ip[0] >> 4 == 0xe;
  const bool one_way =
      hashing.kind == Hashing::Kind::kOneWay || (to_group && hashing.GroupsGoOneWay(key.protocol));
  return one_way ? OneWayHash(key, hashing.ports) : SymmetricHash(key, hashing.ports);
}

inline uint32_t InnerHash(const Key& key, Hashing hashing) {
  return hashing.kind == Hashing::Kind::kOneWay ? OneWayHash(key, hashing.ports)
                                                : SymmetricHash(key, hashing.ports);
}

}  // namespace nicd::software
