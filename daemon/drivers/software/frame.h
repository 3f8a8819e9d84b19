// A frame as a source offers it to the stage.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "shm/descriptor.h"

namespace nicd::software {

inline constexpr uint32_t kLongestStoredFrame = 256 << 10;

// What of `stored` bytes is the frame's own. A truncated frame is stored with its length on the
// wire after it, and keeps that in the pool.
constexpr uint32_t CapturedBytes(uint32_t stored, uint16_t flags) {
  return stored - ((flags & shm::kTruncated) != 0 ? sizeof(shm::WireLength) : 0);
}

// A frame that is too long becomes a truncated one.
constexpr uint32_t StoredBytes(size_t captured, uint32_t wire_bytes) {
  return std::min<size_t>(captured + (captured < wire_bytes ? sizeof(shm::WireLength) : 0),
                          kLongestStoredFrame);
}

// Returns the flag.
inline uint16_t MarkTruncated(std::span<uint8_t> stored, shm::WireLength wire_bytes) {
  std::memcpy(stored.last(sizeof wire_bytes).data(), &wire_bytes, sizeof wire_bytes);
  return shm::kTruncated;
}

struct Frame {
  const uint8_t* data;
  uint64_t nanoseconds;
  uint32_t length;  // As stored.
  uint16_t flags;   // kTimeValid and kTruncated, as they apply.
};

// In stored bytes.
struct LongestFrame {
  uint32_t seen = 0;
  uint32_t possible = 0;
};

}  // namespace nicd::software
