// Fields and checksums of headers.
#pragma once

#include <cstdint>
#include <cstring>

namespace nicd::udp {

inline uint16_t Load16(const uint8_t* at) { return static_cast<uint16_t>(at[0] << 8 | at[1]); }

inline void Store16(uint8_t* at, size_t value) {
  at[0] = static_cast<uint8_t>(value >> 8);
  at[1] = static_cast<uint8_t>(value);
}

// RFC 1071, on a little-endian machine, and not yet folded.
inline uint64_t Sum(const uint8_t* data, size_t bytes) {
  using Lanes [[gnu::vector_size(16)]] = uint64_t;
  Lanes sums = {};
  for (; bytes >= sizeof sums; data += sizeof sums, bytes -= sizeof sums) {
    Lanes words;
    memcpy(&words, data, sizeof words);
    sums += (words & 0xffffffff) + (words >> 32);
  }
  uint64_t sum = sums[0] + sums[1];
  for (; bytes >= 4; data += 4, bytes -= 4) {
    uint32_t word = 0;
    memcpy(&word, data, sizeof word);
    sum += word;
  }
  for (size_t i = 0; i < bytes; ++i) sum += uint32_t{data[i]} << (i % 2 * 8);
  return sum;
}

inline uint16_t Fold(uint64_t sum) {
  sum = (sum & 0xffffffff) + (sum >> 32);
  for (int round = 0; round < 3; ++round) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(sum);
}

inline bool IsIntactIpv4(const uint8_t* ip) { return Fold(Sum(ip, (ip[0] & 0xf) * 4)) == 0xffff; }

}  // namespace nicd::udp
