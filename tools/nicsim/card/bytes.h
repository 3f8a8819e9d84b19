// Big-endian fields, in frames and in memory shared with the driver.
#pragma once

#include <endian.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace nicsim {

template <typename T>
T LoadRaw(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

inline uint16_t Load16(const void* from) { return be16toh(LoadRaw<uint16_t>(from)); }
inline uint32_t Load32(const void* from) { return be32toh(LoadRaw<uint32_t>(from)); }
inline uint64_t Load64(const void* from) { return be64toh(LoadRaw<uint64_t>(from)); }

inline void Store16(void* to, uint16_t value) {
  value = htobe16(value);
  std::memcpy(to, &value, sizeof(value));
}

inline void Store32(void* to, uint32_t value) {
  value = htobe32(value);
  std::memcpy(to, &value, sizeof(value));
}

// Acquires what the driver wrote before it stored this word of a doorbell record.
inline uint32_t LoadRecord(uint32_t& word) {
  return be32toh(std::atomic_ref(word).load(std::memory_order_acquire));
}

}  // namespace nicsim
