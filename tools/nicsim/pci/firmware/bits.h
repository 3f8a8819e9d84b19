// Reading and writing the card's big-endian structures, whose fields prm.h lists.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "tools/nicsim/card/bytes.h"

namespace nicsim {

// In bits, from the start of its structure.
struct Field {
  uint32_t offset;
  uint32_t width;
};

// Thrown to end a command. The statuses are Linux's MLX5_CMD_STAT_*.
struct Refusal {
  enum Status : uint8_t {
    kBadOpcode = 0x02,
    kBadParameter = 0x03,
    kBadSystemState = 0x04,
    kBadResource = 0x05,
    kLimit = 0x08,  // The only one that is not the driver's mistake.
    kBadResourceState = 0x09,
    kBadQpState = 0x10,
    kBadInputLength = 0x50,
  };

  Status status;
  std::string why;
};

inline void Require(bool condition, const char* why,
                    Refusal::Status status = Refusal::kBadParameter) {
  if (!condition) throw Refusal{status, why};
}

// A view, which owns nothing.
class Bits {
 public:
  explicit Bits(std::span<uint8_t> bytes) : bytes_(bytes) {}

  // A field has 64 bits, or lies within one 32-bit word.
  uint64_t operator[](Field field) const {
    if (field.width == 64) return Load64(Bytes(field).data());
    return Load32(Word(field)) >> Shift(field) & Mask(field);
  }

  void Set(Field field, uint64_t value) const {
    if (field.width == 64) {
      Set({field.offset, 32}, value >> 32);
      return Set({field.offset + 32, 32}, value);
    }
    const uint32_t mask = Mask(field) << Shift(field);
    Store32(Word(field), (Load32(Word(field)) & ~mask) | (value << Shift(field) & mask));
  }

  // The structure or array that begins at a field, up to the end of the buffer.
  Bits At(Field field) const { return Bits(Range(field.offset / 8, 0, true)); }
  std::span<uint8_t> Bytes(Field field) const { return Range(field.offset / 8, field.width / 8); }
  std::span<uint8_t> bytes() const { return bytes_; }

 private:
  static uint32_t Shift(Field field) { return 32 - field.offset % 32 - field.width; }
  static uint32_t Mask(Field field) { return (uint64_t{1} << field.width) - 1; }
  uint8_t* Word(Field field) const { return Range(field.offset / 32 * 4, 4).data(); }

  std::span<uint8_t> Range(size_t at, size_t size, bool to_end = false) const {
    Require(at + size <= bytes_.size(), "it is too short", Refusal::kBadInputLength);
    return bytes_.subspan(at, to_end ? std::dynamic_extent : size);
  }

  std::span<uint8_t> bytes_;
};

}  // namespace nicsim
