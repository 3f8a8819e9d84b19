// What the library's two readers of frames share.
#pragma once

#include <cstdint>

namespace nicd::lib {

inline uint16_t Load16(const uint8_t* bytes) {
  return static_cast<uint16_t>(bytes[0] << 8 | bytes[1]);
}

inline bool IsVlanTag(uint16_t type) { return type == 0x8100 || type == 0x88a8 || type == 0x9100; }

}  // namespace nicd::lib
