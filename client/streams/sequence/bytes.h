// Unaligned numbers of either byte order.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace nicd::streams {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T Little(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline uint16_t Big16(const uint8_t* bytes) { return __builtin_bswap16(Little<uint16_t>(bytes)); }
inline uint32_t Big32(const uint8_t* bytes) { return __builtin_bswap32(Little<uint32_t>(bytes)); }
inline uint64_t Big64(const uint8_t* bytes) { return __builtin_bswap64(Little<uint64_t>(bytes)); }

// `bits` is from 1 to 64.
inline uint64_t LowBits(uint32_t bits) { return UINT64_MAX >> (64 - bits); }

}  // namespace nicd::streams
