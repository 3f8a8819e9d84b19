#include "daemon/drivers/mlx5/ring/direct_ring.h"

#include <bit>
#include <cstring>

namespace nicd::mlx5 {

using shm::Descriptor;

DirectRing::DirectRing(const Setup& setup, const mlx5dv_cq& cq, const mlx5dv_rwq& wq,
                       bool compressed, Decoder decoder)
    : RxRing(setup),
      cq_(cq),
      may_compress_(compressed),
      vector_(decoder == Decoder::kFastest && HasVectorDecoder()),
      time_flag_(clock_.valid() ? shm::kTimeValid : 0),
      wqes_(static_cast<uint8_t*>(wq.buf)),
      wqe_bytes_(wq.stride),
      wq_record_(wq.dbrec + MLX5_RCV_DBR) {
  // Only the addresses change from here on.
  const uint32_t segments = layout_.segments_per_wqe();
  const uint32_t length =
      layout_.stride_bytes * (layout_.mode == RxMode::kStriding ? layout_.strides_per_wqe : 1);
  const uint32_t first = layout_.striding() ? 1 : 0;  // Behind a header that a cyclic ring ignores.
  std::memset(wqes_, 0, size_t{layout_.wqes()} * wqe_bytes_);
  for (size_t wqe = 0; wqe < layout_.wqes(); ++wqe) {
    auto* list = reinterpret_cast<DataSegment*>(wqes_ + wqe * wqe_bytes_);
    for (uint32_t i = first; i < wqe_bytes_ / sizeof(DataSegment); ++i) {
      list[i] = i - first < segments ? DataSegment{htobe32(length), htobe32(lkey_), 0}
                                     : DataSegment{0, htobe32(kTerminatorLkey), 0};
    }
    if (layout_.payload_bytes != 0)
      list[1] = {htobe32(layout_.payload_bytes), htobe32(setup.payload_lkey), 0};
  }
}

bool DirectRing::Poll() {
  if ((compressed_.unread == 0 && cq_.Peek() == nullptr) || !running_) return false;
  if (layout_.mode == RxMode::kStriding) {
    Receive<RxMode::kStriding>();
  } else if (layout_.mode == RxMode::kStridingScatter) {
    Receive<RxMode::kStridingScatter>();
  } else {
    Receive<RxMode::kLegacy>();
  }
  return true;
}

// One burst: decode completions until the CQ is empty, the burst is full or the block ends; give
// the CQ slots back; publish; and if the block has ended, post another in its place.
template <RxMode kMode>
void DirectRing::Receive() {
  Burst::Storage spare;
  const std::span<Descriptor, Burst::kMaxDescriptors> burst(queue_.BurstStorage(spare),
                                                            spare.size());
  const uint32_t longest_chain = kMode == RxMode::kStriding ? 1 : layout_.segments_per_wqe();
  const Descriptor* const last_start = burst.data() + burst.size() - longest_chain;
  const uint32_t block_end = layout_.strides_per_block();

  Output out = {.next = burst.data()};
  Outcome outcome = Outcome::kGoOn;
  const Descriptor* next_vector_try = burst.data();
  while (outcome == Outcome::kGoOn && out.next <= last_start && stride_ < block_end) {
    if (kMode == RxMode::kStriding && vector_ &&
        (compressed_.unread > 0 ? compressed_.next == kMinisPerSlot
                                : out.next >= next_vector_try)) {
      const bool plain = compressed_.unread == 0;
      const bool took = TakeEights(out, last_start + 1 - out.next);
      // It stopped at something unusual, or at the last few.
      if (plain) next_vector_try = out.next + kVectorWidth;
      if (took) continue;
    }
    if (compressed_.unread > 0) {
      outcome = TakeMini<kMode>(out);
    } else if (Cqe* cqe = cq_.Peek()) {
      outcome = TakeCqe<kMode>(*cqe, out);
    } else {
      break;
    }
  }

  // Before any new WQE, whose completions may need these slots.
  cq_.Publish();
  if (out.packets > 0) {
    Publish(burst.data(), out.next - burst.data(), out.packets, out.bytes);
  }
  if (outcome == Outcome::kBadPacket) queue_.ReportLoss(shm::GapReason::kReceiveError, 1);
  if (outcome == Outcome::kBroken || outcome == Outcome::kStopped) {
    Fail(outcome == Outcome::kStopped ? Failure::kCard : Failure::kSense);
  } else if (stride_ == block_end) {
    Refill();
  }
}

[[gnu::always_inline]] inline bool DirectRing::TakeEights(Output& out, uint32_t room) {
  StrideCursor cursor = {block_offset_,
                         static_cast<uint32_t>(std::countr_zero(layout_.stride_bytes)),
                         layout_.strides_per_wqe, stride_, out.bytes};
  uint32_t count = 0;
  if (compressed_.unread >= kVectorWidth) {
    count = DecodeMinis(cq_, compressed_.ahead, compressed_.shared, cursor, out.next,
                        std::min(room, compressed_.unread));
    compressed_.unread -= count;
    if (count > 0) compressed_.ahead = 0;
  } else if (compressed_.unread == 0 && (cq_.Slot().op_own & kFormatMask) == 0) {
    count = DecodeCqes(cq_, clock_, may_compress_, tags_.salt(), cursor, out.next, room);
  }
  stride_ = cursor.stride;
  out = {out.next + count, out.packets + count, cursor.bytes};
  return count > 0;
}

template <RxMode kMode>
DirectRing::Outcome DirectRing::TakeCqe(Cqe& cqe, Output& out) {
  const uint8_t op_own = cqe.op_own;
  // A compressed block leaves most of its slots unwritten, and two laps on, whatever they held
  // would look new. So every slot that the card did write is marked invalid once read: the others
  // then need no visit, which saves a cache miss for most packets.
  if (may_compress_) cqe.op_own = kInvalidOpOwn;
  if (op_own >> 4 != kOpcodeReceived) [[unlikely]] {
    cq_.Advance(1);
    return op_own >> 4 == kOpcodeReceiveError ? TakeError(cqe) : Outcome::kBroken;
  }

  const uint32_t byte_count = be32toh(cqe.byte_count);
  if (kMode != RxMode::kLegacy && (byte_count & kFiller) != 0 && (op_own & kFormatMask) == 0) {
    cq_.Advance(1);  // Its timestamp may mean nothing, and must not move the clock.
    return TakeStrides<kMode>(byte_count, 0, out);
  }

  Descriptor& packet = *out.next;
  packet = {.nanoseconds = clock_.ToNanoseconds(be64toh(cqe.timestamp)),
            .rule = (be32toh(cqe.flow_tag) & kFlowTagMask) ^ tags_.salt()};
  packet.flags = FlagsOf(cqe) | (packet.rule != 0 ? shm::kRuleValid : 0);
  if ((op_own & kFormatMask) == kFormatCompressed) return OpenCompressed(cqe, packet);

  packet.hash = be32toh(cqe.hash);
  packet.flags |= time_flag_ | (cqe.hash_type != 0 ? shm::kHashValid : 0);
  cq_.Advance(1);
  return TakeStrides<kMode>(byte_count, be16toh(cqe.wqe_counter), out);
}

// A block of n entries takes n slots. Its first array follows the title; array k is 8k slots on.
DirectRing::Outcome DirectRing::OpenCompressed(const Cqe& title, const Descriptor& shared) {
  const uint32_t entries = be32toh(title.byte_count);
  if (!may_compress_ || entries < 2 || entries > cq_.entries()) [[unlikely]] {
    cq_.Advance(1);
    return Outcome::kBroken;
  }
  compressed_.shared = shared;
  if (clock_.valid()) compressed_.shared.flags |= shm::kTimeShared;
  compressed_.unread = entries;
  compressed_.next = kMinisPerSlot;
  compressed_.ahead = 1;
  // Where the next title and its first array would be.
  __builtin_prefetch(&cq_.Slot(entries));
  __builtin_prefetch(&cq_.Slot(entries + 1));
  return Outcome::kGoOn;
}

void DirectRing::LoadArray() {
  Cqe& slot = cq_.Slot(std::exchange(compressed_.ahead, 0));
  std::memcpy(compressed_.array.data(), &slot, sizeof slot);
  slot.op_own = kInvalidOpOwn;  // Only now: this byte is part of the eighth entry's length.
  cq_.Advance(std::min(compressed_.unread, kMinisPerSlot));
  compressed_.next = 0;
}

template <RxMode kMode>
DirectRing::Outcome DirectRing::TakeMini(Output& out) {
  if (compressed_.next == kMinisPerSlot) LoadArray();
  const MiniCqe& mini = compressed_.array[compressed_.next++];
  --compressed_.unread;
  *out.next = compressed_.shared;
  return TakeStrides<kMode>(be32toh(mini.byte_count), be16toh(mini.stride_index), out);
}

uint32_t DirectRing::StridesLeftInWqe() const {
  return layout_.strides_per_wqe - (stride_ & (layout_.strides_per_wqe - 1));
}

// Readers follow these descriptors unchecked, so a count that does not add up breaks the queue
// rather than pointing them outside the block.
template <RxMode kMode>
[[gnu::always_inline]] inline DirectRing::Outcome DirectRing::TakeStrides(uint32_t byte_count,
                                                                          uint16_t stride_index,
                                                                          Output& out) {
  uint32_t length = byte_count;
  uint32_t strides = layout_.strides_per_wqe;
  if constexpr (kMode != RxMode::kLegacy) {
    length = byte_count & kLengthMask;
    strides = byte_count >> kStridesShift & kStridesMask;
    const uint32_t left = StridesLeftInWqe();
    if (strides - 1 >= left) [[unlikely]]
      return Outcome::kBroken;
    if ((byte_count & kFiller) != 0) {
      stride_ += strides;
      return Outcome::kGoOn;
    }
    if (stride_index != layout_.strides_per_wqe - left) [[unlikely]]
      return Outcome::kBroken;
  }
  const uint32_t payload_bytes = kMode == RxMode::kLegacy ? layout_.payload_bytes : 0;
  if (length - 1 >= strides * layout_.stride_bytes + payload_bytes) [[unlikely]]
    return Outcome::kBroken;

  if constexpr (kMode == RxMode::kStriding) {
    out.next->offset = block_offset_ + uint64_t{stride_} * layout_.pitch;
    out.next++->length = length;
  } else if (payload_bytes != 0 && length > layout_.stride_bytes) {
    Split(length, out);
  } else {
    out.next = Chain(out.next, *out.next, stride_, length);
  }
  stride_ += strides;
  ++out.packets;
  out.bytes += length;
  return Outcome::kGoOn;
}

void DirectRing::Split(uint32_t length, Output& out) const {
  Chain(out.next, *out.next, stride_, layout_.stride_bytes);
  Descriptor& payload = out.next[1] = out.next[0];
  payload.offset = (uint64_t{block_} * layout_.wqes_per_block + stride_) * layout_.payload_bytes;
  payload.length = length - layout_.stride_bytes;
  payload.region = 1;
  out.next->flags |= shm::kMore;
  out.next += 2;
}

DirectRing::Outcome DirectRing::TakeError(const Cqe& cqe) {
  if (StopsQueue(cqe.syndrome())) return Outcome::kStopped;
  uint32_t strides = layout_.strides_per_wqe;
  if (layout_.striding()) {
    strides = be32toh(cqe.byte_count) >> kStridesShift & kStridesMask;
    if (strides > StridesLeftInWqe()) return Outcome::kBroken;
  }
  stride_ += strides;
  return Outcome::kBadPacket;
}

void DirectRing::Post(uint32_t slot, BlockId block) {
  uint8_t* wqe = wqes_ + size_t{slot} * layout_.wqes_per_block * wqe_bytes_;
  uint64_t address = AddressOf(block);
  const uint32_t buffers = layout_.mode == RxMode::kStriding ? 1 : layout_.strides_per_wqe;
  for (uint32_t i = 0; i < layout_.wqes_per_block; ++i, wqe += wqe_bytes_) {
    DataSegment* list = reinterpret_cast<DataSegment*>(wqe) + (layout_.striding() ? 1 : 0);
    if (layout_.payload_bytes != 0) {
      list[1].address =
          htobe64(queue_.pool().device()->offset +
                  (uint64_t{block} * layout_.wqes_per_block + i) * layout_.payload_bytes);
    }
    for (uint32_t segment = 0; segment < buffers; ++segment) {
      list[segment].address = htobe64(address);
      address += layout_.pitch;
    }
  }
  posted_wqes_ += layout_.wqes_per_block;
  BeforeDoorbellRecord();
  *wq_record_ = htobe32(posted_wqes_);
}

// The CQ's index carries on through a reset of the work queue; everything else starts again.
void DirectRing::DiscardCompletions() {
  for (;;) {
    if (compressed_.unread > 0) {
      if (compressed_.next == kMinisPerSlot) LoadArray();
      ++compressed_.next;
      --compressed_.unread;
      continue;
    }
    Cqe* cqe = cq_.Peek();
    if (cqe == nullptr) break;
    if ((std::exchange(cqe->op_own, kInvalidOpOwn) & kFormatMask) == kFormatCompressed) {
      OpenCompressed(*cqe, {});
    } else {
      cq_.Advance(1);
    }
  }
  cq_.Publish();
  posted_wqes_ = 0;
}

Nanos DirectRing::Arm() {
  if (running_) cq_.Arm(events());
  return kNever;
}

}  // namespace nicd::mlx5
