// What a ConnectX reads and writes in host memory when it receives. Fields are big-endian.
// Whatever rdma-core's mlx5dv.h has is taken from it, or checked against it. The rest names its
// symbol in Linux's mlx5/device.h or in DPDK's mlx5_prm.h.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "shm/descriptor.h"

namespace nicd::mlx5 {

// All of op_own but the bit that asks for an event, which mlx5dv_get_cqe_se reads.
inline constexpr uint8_t kOrdinaryMask = 0xfd;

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
static_assert(sizeof(Cqe) == sizeof(mlx5_cqe64));
// These two are Linux's rss_hash_result and rss_hash_type, which mlx5dv.h leaves reserved.
static_assert(offsetof(Cqe, hash) == 12 && offsetof(Cqe, hash_type) == 16);
static_assert(offsetof(Cqe, status) == offsetof(mlx5_cqe64, hds_ip_ext));
static_assert(offsetof(Cqe, byte_count) == offsetof(mlx5_cqe64, byte_cnt));
static_assert(offsetof(Cqe, timestamp) == offsetof(mlx5_cqe64, timestamp));
static_assert(offsetof(Cqe, timestamp) + 7 == offsetof(mlx5_err_cqe, syndrome));
static_assert(offsetof(Cqe, flow_tag) == offsetof(mlx5_cqe64, sop_drop_qpn));
static_assert(offsetof(Cqe, wqe_counter) == offsetof(mlx5_cqe64, wqe_counter));
static_assert(offsetof(Cqe, op_own) == offsetof(mlx5_cqe64, op_own));

// An entry of a compressed block, in the checksum formats: Linux's mlx5_mini_cqe8.
struct MiniCqe {
  uint16_t checksum;
  uint16_t stride_index;
  uint32_t byte_count;
};
inline constexpr uint32_t kMinisPerSlot = 8;  // Linux's MLX5_MINI_CQE_ARRAY_SIZE.
using MiniArray = std::array<MiniCqe, kMinisPerSlot>;
static_assert(sizeof(MiniArray) == sizeof(Cqe));

inline constexpr uint8_t kOpcodeSent = MLX5_CQE_REQ;
inline constexpr uint8_t kOpcodeReceived = MLX5_CQE_RESP_SEND;
inline constexpr uint8_t kOpcodeReceiveError = MLX5_CQE_RESP_ERR;
inline constexpr uint8_t kOpcodeInvalid = MLX5_CQE_INVALID;
inline constexpr uint8_t kFormatMask = 3 << 2;        // As mlx5dv_get_cqe_format reads it.
inline constexpr uint8_t kFormatCompressed = 3 << 2;  // Linux's MLX5_COMPRESSED.
inline constexpr uint8_t kInvalidOpOwn = kOpcodeInvalid << 4;
inline constexpr uint32_t kFlowTagMask = 0xffffff;  // As Linux's get_cqe_flow_tag reads it.

// A striding queue's byte count: DPDK's MLX5_MPRQ_LEN_MASK, _STRIDE_NUM_MASK and _FILLER_MASK.
inline constexpr uint32_t kLengthMask = 0xffff;
inline constexpr uint32_t kStridesShift = 16;
inline constexpr uint32_t kStridesMask = 0x3fff;
inline constexpr uint32_t kFiller = 0x80000000;

// After any other, the queue carries on.
constexpr bool StopsQueue(uint8_t syndrome) {
  return syndrome == MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR ||
         syndrome == MLX5_CQE_SYNDROME_LOCAL_PROT_ERR || syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
}

struct DataSegment {
  uint32_t length;
  uint32_t lkey;
  uint64_t address;
};
static_assert(sizeof(DataSegment) == sizeof(mlx5_wqe_data_seg) &&
              offsetof(DataSegment, lkey) == offsetof(mlx5_wqe_data_seg, lkey) &&
              offsetof(DataSegment, address) == offsetof(mlx5_wqe_data_seg, addr));

// Ends a scatter list that is shorter than its WQE. A length of 0 alone would mean 2 GiB.
inline constexpr uint32_t kTerminatorLkey = MLX5_INVALID_LKEY;

// Descriptor flags by bits 10:2 of Cqe::status. A "good" bit counts only with its header's type.
inline constexpr std::array<uint16_t, 512> kFlagsOfStatus = [] {
  // Linux's CQE_L4_HDR_TYPE_*, from TCP_NO_ACK to TCP_ACK_AND_DATA, and DPDK's
  // MLX5_CQE_RX_IP_FRAG_PACKET.
  constexpr uint32_t kFirstL4 = 1, kUdp = 2, kLastL4 = 4, kFragment = 1 << 7;
  constexpr uint32_t kL3Ok = MLX5_CQE_L3_OK << 8, kL4Ok = MLX5_CQE_L4_OK << 8;
  std::array<uint16_t, 512> table = {};
  for (uint32_t index = 0; index < table.size(); ++index) {
    const uint32_t status = index << 2;
    const uint32_t l3 = status >> 2 & 3;
    const uint32_t l4 = status >> 4 & 7;
    uint16_t flags = 0;
    if (l3 == MLX5_CQE_L3_HDR_TYPE_IPV6) flags = shm::kIpv6;
    if (l3 == MLX5_CQE_L3_HDR_TYPE_IPV4)
      flags = shm::kIpv4 | ((status & kL3Ok) != 0 ? shm::kIpChecksumOk : 0);
    if (flags != 0 && (status & kFragment) != 0) {
      flags |= shm::kFragment;
    } else if (flags != 0 && l4 >= kFirstL4 && l4 <= kLastL4) {
      flags |=
          (l4 == kUdp ? shm::kUdp : shm::kTcp) | ((status & kL4Ok) != 0 ? shm::kL4ChecksumOk : 0);
    }
    table[index] = flags;
  }
  return table;
}();

inline uint16_t FlagsOf(const Cqe& cqe) { return kFlagsOfStatus[be16toh(cqe.status) >> 2 & 511]; }

}  // namespace nicd::mlx5
