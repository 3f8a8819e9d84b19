// The Internet checksum (RFC 1071), which does not depend on byte order or word size.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

namespace nicd {

// Sums of pieces that begin at even offsets add up.
inline uint64_t OnesSum(std::span<const uint8_t> bytes) {
  uint64_t sum = 0;
  size_t at = 0;
  for (uint32_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    sum += word;
  }
  uint32_t rest = 0;
  std::memcpy(&rest, bytes.data() + at, bytes.size() - at);
  return sum + rest;
}

// In the bytes' own order. 0 for bytes that include a right checksum.
inline uint16_t ChecksumOf(uint64_t sum) {
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

}  // namespace nicd
