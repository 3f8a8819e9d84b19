#include "daemon/drivers/mlx5/ring/send_ring.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

namespace nicd::mlx5 {
namespace {

constexpr uint8_t kOpcodeSend = MLX5_OPCODE_SEND;
constexpr uint8_t kOpcodeMultiPacket = 0x29;  // Linux's MLX5_OPCODE_ENHANCED_MPSW.
constexpr uint8_t kCompleteAlways = MLX5_WQE_CTRL_CQ_UPDATE;
constexpr uint32_t kPacketsPerWqe = 30;  // With its two other segments, that fills eight blocks.

struct ControlSegment {
  uint32_t index_and_opcode;
  uint32_t qp_and_segments;
  uint8_t unused8[3];
  uint8_t completion;
  uint32_t unused12;
};
static_assert(sizeof(ControlSegment) == sizeof(mlx5_wqe_ctrl_seg) &&
              offsetof(ControlSegment, qp_and_segments) == offsetof(mlx5_wqe_ctrl_seg, qpn_ds) &&
              offsetof(ControlSegment, completion) == offsetof(mlx5_wqe_ctrl_seg, fm_ce_se));

struct EthernetSegment {
  uint32_t unused0;
  uint8_t checksums;
  uint8_t unused5[7];
  uint16_t inline_bytes;
  uint8_t inlined[2];  // The rest fill the segments that follow.
};
static_assert(sizeof(EthernetSegment) == offsetof(mlx5_wqe_eth_seg, inline_hdr) &&
              offsetof(EthernetSegment, checksums) == offsetof(mlx5_wqe_eth_seg, cs_flags) &&
              offsetof(EthernetSegment, inline_bytes) == offsetof(mlx5_wqe_eth_seg, inline_hdr_sz));
static_assert(4 * sizeof(EthernetSegment) == MLX5_SEND_WQE_BB);

uint8_t ChecksumBits(uint16_t flags) {
  return ((flags & shm::kSendIpChecksum) != 0 ? MLX5_ETH_WQE_L3_CSUM : 0) |
         ((flags & shm::kSendL4Checksum) != 0 ? MLX5_ETH_WQE_L4_CSUM : 0);
}

bool IsTag(const uint8_t* type) {
  return (type[0] == 0x81 && type[1] == 0) || (type[0] == 0x88 && type[1] == 0xa8);
}

}  // namespace

SendRing::SendRing(const Setup& setup, const mlx5dv_qp& qp, const mlx5dv_cq& cq)
    : segments_(static_cast<Segment*>(qp.sq.buf)),
      blocks_(qp.sq.wqe_cnt),
      setup_(setup),
      record_(qp.dbrec + MLX5_SND_DBR),
      register_(static_cast<uint64_t*>(qp.bf.reg)),
      cq_(cq),
      batches_(blocks_) {}

template <typename T>
void SendRing::Put(uint32_t segment, const T& value) {
  static_assert(sizeof value == sizeof(Segment));
  std::memcpy(&segments_[(head_ * 4 + segment) & (blocks_ * 4 - 1)], &value, sizeof value);
}

void SendRing::PutData(uint32_t segment, uint64_t offset, uint32_t length) {
  Put(segment, DataSegment{htobe32(length), htobe32(setup_.lkey),
                           htobe64(reinterpret_cast<uintptr_t>(setup_.buffers.data()) + offset)});
}

void SendRing::Finish(uint8_t opcode, uint32_t segments) {
  Put(0, ControlSegment{htobe32((head_ & 0xffff) << 8 | opcode),
                        htobe32(setup_.qp_number << 8 | segments)});
  last_wqe_ = head_;
  head_ += (segments + 3) / 4;
}

// Packets of one link each, with the same offloads. The first is known to be one.
uint32_t SendRing::WriteMultiPacket(Descriptors rest) {
  const uint32_t most = std::min<size_t>({rest.size(), kPacketsPerWqe, free_segments() - 2});
  const uint16_t flags = rest[0].flags;
  // Copies, which the stores below cannot alias.
  auto* const ring = reinterpret_cast<DataSegment*>(segments_);
  const uint32_t first = (head_ * 4 + 2) & (blocks_ * 4 - 1);
  const uint32_t lkey = htobe32(setup_.lkey);
  const auto base = reinterpret_cast<uintptr_t>(setup_.buffers.data());
  const auto write = [&](DataSegment* to, const shm::SendDescriptor* from, uint32_t count) {
    uint32_t i = 0;
    for (; i < count && from[i].flags == flags; ++i)
      to[i] = {htobe32(from[i].length), lkey, htobe64(base + from[i].offset)};
    return i;
  };
  const uint32_t to_end = blocks_ * 4 - first;
  uint32_t count = write(ring + first, rest.data(), std::min(most, to_end));
  if (count == to_end) count += write(ring, rest.data() + count, most - count);
  Put(1, EthernetSegment{.checksums = ChecksumBits(flags)});
  Finish(kOpcodeMultiPacket, 2 + count);
  return count;
}

uint32_t SendRing::WriteOnePacket(Descriptors rest) {
  uint32_t links = 1;
  while ((rest[links - 1].flags & shm::kSendMore) != 0) ++links;
  if (free_segments() < 4 + links) return 0;

  EthernetSegment ethernet = {.checksums = ChecksumBits(rest[0].flags)};
  uint32_t segments = 2;
  uint32_t inlined = 0;
  if (!setup_.multi_packet) {
    // The whole link header: 18 bytes, or 22 with two tags. A shorter frame is padded with zeros.
    std::array<uint8_t, 2 + 2 * sizeof(Segment)> header = {};
    for (uint32_t link = 0, have = 0; link < links && have < 22; ++link) {
      const uint32_t bytes = std::min(rest[link].length, 22 - have);
      std::memcpy(&header[have], &setup_.buffers[rest[link].offset], bytes);
      have += bytes;
    }
    inlined = IsTag(&header[12]) && IsTag(&header[16]) ? 22 : 18;
    ethernet.inline_bytes = htobe16(inlined);
    std::memcpy(ethernet.inlined, header.data(), 2);
    for (uint32_t at = 2; at < inlined; at += sizeof(Segment)) {
      Segment part;
      std::memcpy(&part, &header[at], sizeof part);
      Put(segments++, part);
    }
  }
  for (const shm::SendDescriptor& link : rest.first(links)) {
    const uint32_t skipped = std::min(inlined, link.length);
    inlined -= skipped;
    // An empty segment would mean 2 GiB.
    if (link.length > skipped) PutData(segments++, link.offset + skipped, link.length - skipped);
  }
  Put(1, ethernet);
  Finish(kOpcodeSend, segments);
  return links;
}

uint32_t SendRing::Post(Descriptors descriptors) {
  if (failed()) return 0;
  uint32_t taken = 0;
  while (taken < descriptors.size() && free_segments() > 0) {
    const Descriptors rest = descriptors.subspan(taken);
    const bool alone = (rest[0].flags & shm::kSendMore) == 0;
    const uint32_t count =
        setup_.multi_packet && alone ? WriteMultiPacket(rest) : WriteOnePacket(rest);
    if (count == 0) break;
    taken += count;
  }
  if (taken > 0) RingDoorbell(taken);
  return taken;
}

// Only the batch's last WQE asks for a completion, which covers those before it.
void SendRing::RingDoorbell(uint32_t descriptors) {
  batches_[batches_posted_++ & (blocks_ - 1)] = {last_wqe_, head_, descriptors};
  Segment& control = segments_[(last_wqe_ & (blocks_ - 1)) * 4];
  control.bytes[offsetof(ControlSegment, completion)] = kCompleteAlways;
  uint64_t first_bytes = 0;
  std::memcpy(&first_bytes, &control, sizeof first_bytes);

  BeforeDoorbellRecord();
  *record_ = htobe32(head_ & 0xffff);
  AroundRegisterWrite();
  *register_ = first_bytes;
  AroundRegisterWrite();
}

uint32_t SendRing::Reap() {
  uint32_t descriptors = 0;
  while (const Cqe* cqe = failed() ? nullptr : cq_.Peek()) {
    const Batch& batch = batches_[batches_done_ & (blocks_ - 1)];
    if (cqe->op_own >> 4 != kOpcodeSent || batches_done_ == batches_posted_ ||
        be16toh(cqe->wqe_counter) != (batch.last_wqe & 0xffff)) [[unlikely]] {
      failed_.store(true, std::memory_order_relaxed);  // Any error stops a send queue.
      eventfd_write(setup_.alarm_fd, 1);
      break;
    }
    cq_.Advance(1);
    ++batches_done_;
    tail_ = batch.end;
    descriptors += batch.descriptors;
  }
  if (descriptors > 0) cq_.Publish();
  return descriptors;
}

void SendRing::Clear() {
  while (cq_.Peek() != nullptr) cq_.Advance(1);
  cq_.Publish();
  head_ = tail_ = batches_posted_ = batches_done_ = 0;
  failed_.store(false, std::memory_order_relaxed);
}

}  // namespace nicd::mlx5
