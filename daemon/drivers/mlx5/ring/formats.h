// What a ConnectX reads and writes in host memory when it receives. Fields are big-endian.
#pragma once

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "shm/descriptor.h"

namespace nicd::mlx5 {

inline constexpr uint8_t kOrdinaryMask = 0xfd;  // All of op_own but the bit that asks for an event.

struct alignas(64) Cqe {
  uint8_t unused0[12];
  uint32_t hash;
  uint8_t hash_type;  // 0: no hash.
  uint8_t unused17[11];
  uint16_t status;  // Header types and checksum verdicts.
  uint8_t unused30[14];
  uint32_t byte_count;   // In the title of a compressed block: how many entries it has.
  uint64_t timestamp;    // In an error CQE the last byte is the syndrome.
  uint32_t flow_tag;     // The low 24 bits.
  uint16_t wqe_counter;  // Striding: the index of the packet's first stride.
  uint8_t signature;
  uint8_t op_own;  // Opcode 7:4, format 3:2, owner 0. The card writes it last.

  // Whether the card has written it, with this opcode, format and owner.
  bool Is(uint8_t wanted) const {
    return (*static_cast<const volatile uint8_t*>(&op_own) & kOrdinaryMask) == wanted;
  }
  uint8_t syndrome() const { return be64toh(timestamp) & 0xff; }
};
static_assert(sizeof(Cqe) == 64 && offsetof(Cqe, hash) == 12 && offsetof(Cqe, hash_type) == 16);
static_assert(offsetof(Cqe, status) == 28 && offsetof(Cqe, byte_count) == 44);
static_assert(offsetof(Cqe, timestamp) == 48 && offsetof(Cqe, flow_tag) == 56);
static_assert(offsetof(Cqe, wqe_counter) == 60 && offsetof(Cqe, op_own) == 63);

// An entry of a compressed block, in the checksum formats.
struct MiniCqe {
  uint16_t checksum;
  uint16_t stride_index;
  uint32_t byte_count;
};
inline constexpr uint32_t kMinisPerSlot = 8;
using MiniArray = std::array<MiniCqe, kMinisPerSlot>;
static_assert(sizeof(MiniArray) == sizeof(Cqe));

inline constexpr uint8_t kOpcodeSent = 0;
inline constexpr uint8_t kOpcodeReceived = 2;
inline constexpr uint8_t kOpcodeReceiveError = 14;
inline constexpr uint8_t kOpcodeInvalid = 15;
inline constexpr uint8_t kFormatMask = 0x0c;
inline constexpr uint8_t kFormatCompressed = 0x0c;
inline constexpr uint8_t kInvalidOpOwn = kOpcodeInvalid << 4;
inline constexpr uint32_t kFlowTagMask = 0xffffff;

// A striding queue's byte count.
inline constexpr uint32_t kLengthMask = 0xffff;
inline constexpr uint32_t kStridesShift = 16;
inline constexpr uint32_t kStridesMask = 0x3fff;
inline constexpr uint32_t kFiller = 0x80000000;

// Bad queue operation, protection fault, flushed. After any other the queue carries on.
constexpr bool StopsQueue(uint8_t syndrome) {
  return syndrome == 0x02 || syndrome == 0x04 || syndrome == 0x05;
}

struct DataSegment {
  uint32_t length;
  uint32_t lkey;
  uint64_t address;
};
static_assert(sizeof(DataSegment) == 16);

// Ends a scatter list that is shorter than its WQE. A length of 0 alone would mean 2 GiB.
inline constexpr uint32_t kTerminatorLkey = 0x100;

// Descriptor flags by bits 10:2 of Cqe::status. A "good" bit counts only with its header's type.
inline constexpr std::array<uint16_t, 512> kFlagsOfStatus = [] {
  std::array<uint16_t, 512> table = {};
  for (uint32_t index = 0; index < table.size(); ++index) {
    const uint32_t status = index << 2;
    const uint32_t l3 = status >> 2 & 3;
    const uint32_t l4 = status >> 4 & 7;
    uint16_t flags = 0;
    if (l3 == 1) flags = shm::kIpv6;
    if (l3 == 2) flags = shm::kIpv4 | ((status & 1 << 9) != 0 ? shm::kIpChecksumOk : 0);
    if (flags != 0 && (status & 1 << 7) != 0) {
      flags |= shm::kFragment;
    } else if (flags != 0 && l4 >= 1 && l4 <= 4) {
      flags |=
          (l4 == 2 ? shm::kUdp : shm::kTcp) | ((status & 1 << 10) != 0 ? shm::kL4ChecksumOk : 0);
    }
    table[index] = flags;
  }
  return table;
}();

inline uint16_t FlagsOf(const Cqe& cqe) { return kFlagsOfStatus[be16toh(cqe.status) >> 2 & 511]; }

}  // namespace nicd::mlx5
