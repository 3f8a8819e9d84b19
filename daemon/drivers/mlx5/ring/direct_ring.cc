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
      shortcut_(decoder == Decoder::kFastest && layout_.mode == RxMode::kStriding),
      vector_(shortcut_ && HasVectorDecoder()),
      time_flag_(clock_.valid() ? shm::kTimeValid : 0),
      salt_(tags_.salt()),
      wqes_(static_cast<uint8_t*>(wq.buf)),
      wqe_bytes_(wq.stride),
      wq_record_(wq.dbrec + MLX5_RCV_DBR),
      decoder_(layout_, clock_, salt_) {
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
  if (compressed_.unread != 0) [[unlikely]]
    return ReceiveAny();
  if (cq_.Slot().Is(cq_.ordinary()) && shortcut_ && running_) return ReceiveOrdinary();
  return cq_.Peek() != nullptr && ReceiveAny();
}

// ---- The shortcut, for the full CQEs of good packets in the contiguous striding mode ----

// Takes the next CQE if it is one of those, its counts add up and its time is fresh.
[[gnu::always_inline]] inline bool DirectRing::TakeOrdinary() {
  Cqe& cqe = cq_.Slot();
  if (!cqe.Is(cq_.ordinary())) return false;
  AfterReadingOwner();
  const uint32_t byte_count = be32toh(cqe.byte_count);
  const uint64_t length = byte_count & kLengthMask;
  const uint32_t strides = byte_count >> kStridesShift;  // A filler's bit makes it too many.
  const uint32_t stride = at_.stride;
  const uint64_t ticks = be64toh(cqe.timestamp);
  if (be16toh(cqe.wqe_counter) != stride || stride + strides > layout_.strides_per_wqe ||
      length - 1 >= strides * layout_.pitch || !clock_.IsFresh(ticks)) [[unlikely]] {
    return false;
  }
  const uint32_t rule = (be32toh(cqe.flow_tag) & kFlowTagMask) ^ salt_;
  const uint64_t flags = FlagsOf(cqe) | time_flag_ | (rule != 0 ? shm::kRuleValid : 0) |
                         (cqe.hash_type != 0 ? shm::kHashValid : 0);
  // A lone descriptor is read back at once in 64-bit words, which narrower stores would stall.
  shm::StoreWords({at_.offset + stride * layout_.pitch, clock_.OnLine(ticks),
                   length | uint64_t{be32toh(cqe.hash)} << 32, rule | flags << 32},
                  at_.next++);
  at_.stride = stride + strides;
  at_.bytes += length;
  if (may_compress_) cqe.op_own = kInvalidOpOwn;
  cq_.Advance(1);
  return true;
}

// The second CQE is looked at first, so that a lone packet waits for no further cache line.
[[gnu::always_inline]] inline bool DirectRing::HasEight() const {
  const Cqe* const cqes = &cq_.Slot();
  return cq_.SlotsToEnd() >= kVectorWidth && cqes[1].Is(cq_.ordinary()) &&
         cqes[kVectorWidth - 1].Is(cq_.ordinary());
}

// Takes such CQEs eight at a time, until the descriptors reach `end`.
[[gnu::always_inline]] inline void DirectRing::TakeEights(const Descriptor* end) {
  Cqe* const cqes = &cq_.Slot();
  const Descriptor* const first = at_.next;
  decoder_.DecodeCqes(cq_, at_, std::min<const Descriptor*>(end, table_end_) - first);
  if (!may_compress_) return;
  for (Cqe& cqe : std::span(cqes, at_.next - first)) cqe.op_own = kInvalidOpOwn;
}

// The fast path for one burst. If the first CQE is not an ordinary packet, ReceiveAny takes over.
[[gnu::noinline]] bool DirectRing::ReceiveOrdinary() {
  Descriptor* const first = at_.next;
  const Descriptor* const end = first + Burst::kMaxDescriptors;
  if (vector_ && HasEight()) TakeEights(end);
  while (at_.next != end && TakeOrdinary()) continue;
  if (at_.next == first) [[unlikely]]
    return ReceiveAny();

  const uint32_t left = layout_.strides_per_wqe - at_.stride;
  if (cq_.Slot().Is(cq_.ordinary())) [[unlikely]]
    TakeFiller(left);
  cq_.Publish();
  Publish(first, at_.next - first);
  if (at_.stride >= attend_from_) [[unlikely]]
    AfterBurst();
  return true;
}

// A filler CQE covers a WQE's unused last strides. Most blocks of large frames end with one.
[[gnu::always_inline]] inline void DirectRing::TakeFiller(uint32_t strides_left) {
  AfterReadingOwner();
  Cqe& cqe = cq_.Slot();
  if (strides_left == 0 ||
      be32toh(cqe.byte_count) >> kStridesShift != (kFiller >> kStridesShift | strides_left)) {
    return;
  }
  at_.stride += strides_left;
  if (may_compress_) cqe.op_own = kInvalidOpOwn;
  cq_.Advance(1);
}

[[gnu::noinline, gnu::flatten]] void DirectRing::AfterBurst() {
  if (at_.stride == layout_.strides_per_block()) Refill(*this);
  if (compressed_.unread == 0 && cq_.Peek() == nullptr) NoteCaughtUp();
}

// ---- Any completion, in any mode ----

[[gnu::noinline]] bool DirectRing::ReceiveAny() {
  if (!running_) return false;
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
  Descriptor* const first = at_.next;
  const uint32_t longest_chain = kMode == RxMode::kStriding ? 1 : layout_.segments_per_wqe();
  const Descriptor* const end = first + Burst::kMaxDescriptors + 1 - longest_chain;
  const uint32_t block_end = layout_.strides_per_block();

  Outcome outcome = Outcome::kGoOn;
  const Descriptor* next_vector_try = first;
  while (outcome == Outcome::kGoOn && at_.next < end && at_.stride < block_end) {
    const bool vector = kMode == RxMode::kStriding && vector_;
    if (compressed_.unread > 0) {
      if (!vector || !TakeArrays(end)) outcome = TakeMini<kMode>();
    } else if (vector && at_.next >= next_vector_try && cq_.Slot().Is(cq_.ordinary()) &&
               HasEight()) {
      TakeEights(end);
      next_vector_try = at_.next + 1;  // It has stopped at something that it cannot take.
    } else if (Cqe* cqe = cq_.Peek()) {
      outcome = TakeCqe<kMode>(*cqe);
    } else {
      break;
    }
  }

  // Before any new WQE, whose completions may need these slots.
  cq_.Publish();
  if (at_.next != first) Publish(first, at_.next - first - std::exchange(further_links_, 0));
  if (outcome == Outcome::kBadPacket) queue_.ReportLoss(shm::GapReason::kReceiveError, 1);
  if (outcome == Outcome::kBroken || outcome == Outcome::kStopped) {
    Fail(outcome == Outcome::kStopped ? Failure::kCard : Failure::kSense);
  } else if (at_.stride >= attend_from_) {
    AfterBurst();
  }
}

// Takes the compressed block's next arrays whole, if it can.
[[gnu::always_inline]] inline bool DirectRing::TakeArrays(const Descriptor* end) {
  if (compressed_.next != kMinisPerSlot || compressed_.unread < kVectorWidth) return false;
  const Descriptor* const first = at_.next;
  const uint32_t room = std::min<const Descriptor*>(end, table_end_) - first;
  decoder_.DecodeMinis(cq_, at_, std::min(room, compressed_.unread), compressed_.ahead,
                       compressed_.shared);
  if (at_.next == first) return false;
  compressed_.unread -= at_.next - first;
  compressed_.ahead = 0;
  return true;
}

template <RxMode kMode>
DirectRing::Outcome DirectRing::TakeCqe(Cqe& cqe) {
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
    return TakeStrides<kMode>(byte_count, 0);
  }

  const uint64_t ticks = be64toh(cqe.timestamp);
  if (!clock_.IsFresh(ticks)) [[unlikely]] {
    clock_.Recalibrate(ticks);
    decoder_.Follow(clock_);
  }
  Descriptor& packet = *at_.next;  // What the completion says goes here before it is checked.
  packet = {.nanoseconds = clock_.OnLine(ticks),
            .rule = (be32toh(cqe.flow_tag) & kFlowTagMask) ^ salt_};
  packet.flags = FlagsOf(cqe) | (packet.rule != 0 ? shm::kRuleValid : 0);
  if ((op_own & kFormatMask) == kFormatCompressed) return OpenCompressed(cqe, packet);

  packet.hash = be32toh(cqe.hash);
  packet.flags |= time_flag_ | (cqe.hash_type != 0 ? shm::kHashValid : 0);
  cq_.Advance(1);
  return TakeStrides<kMode>(byte_count, be16toh(cqe.wqe_counter));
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
DirectRing::Outcome DirectRing::TakeMini() {
  if (compressed_.next == kMinisPerSlot) LoadArray();
  const MiniCqe& mini = compressed_.array[compressed_.next++];
  --compressed_.unread;
  *at_.next = compressed_.shared;
  return TakeStrides<kMode>(be32toh(mini.byte_count), be16toh(mini.stride_index));
}

uint32_t DirectRing::StridesLeftInWqe() const {
  return layout_.strides_per_wqe - (at_.stride & (layout_.strides_per_wqe - 1));
}

// Readers follow these descriptors unchecked, so a count that does not add up breaks the queue
// rather than pointing them outside the block.
template <RxMode kMode>
[[gnu::always_inline]] inline DirectRing::Outcome DirectRing::TakeStrides(uint32_t byte_count,
                                                                          uint16_t stride_index) {
  uint32_t length = byte_count;
  uint32_t strides = layout_.strides_per_wqe;
  if constexpr (kMode != RxMode::kLegacy) {
    length = byte_count & kLengthMask;
    strides = byte_count >> kStridesShift & kStridesMask;
    const uint32_t left = StridesLeftInWqe();
    if (strides - 1 >= left) [[unlikely]]
      return Outcome::kBroken;
    if ((byte_count & kFiller) != 0) {
      at_.stride += strides;
      return Outcome::kGoOn;
    }
    if (stride_index != layout_.strides_per_wqe - left) [[unlikely]]
      return Outcome::kBroken;
  }
  const uint32_t payload_bytes = kMode == RxMode::kLegacy ? layout_.payload_bytes : 0;
  if (length - 1 >= strides * layout_.stride_bytes + payload_bytes) [[unlikely]]
    return Outcome::kBroken;

  if constexpr (kMode == RxMode::kStriding) {
    at_.next->offset = at_.offset + uint64_t{at_.stride} * layout_.pitch;
    at_.next++->length = length;
  } else {
    Descriptor* const first = at_.next;
    at_.next = payload_bytes != 0 && length > layout_.stride_bytes
                   ? Split(first, length)
                   : Chain(first, *first, at_.stride, length);
    further_links_ += at_.next - first - 1;
  }
  at_.stride += strides;
  at_.bytes += length;
  return Outcome::kGoOn;
}

Descriptor* DirectRing::Split(Descriptor* out, uint32_t length) const {
  Chain(out, *out, at_.stride, layout_.stride_bytes);
  Descriptor& payload = out[1] = out[0];
  payload.offset = (uint64_t{block_} * layout_.wqes_per_block + at_.stride) * layout_.payload_bytes;
  payload.length = length - layout_.stride_bytes;
  payload.region = 1;
  out->flags |= shm::kMore;
  return out + 2;
}

DirectRing::Outcome DirectRing::TakeError(const Cqe& cqe) {
  if (StopsQueue(cqe.syndrome())) return Outcome::kStopped;
  uint32_t strides = layout_.strides_per_wqe;
  if (layout_.striding()) {
    strides = be32toh(cqe.byte_count) >> kStridesShift & kStridesMask;
    if (strides > StridesLeftInWqe()) return Outcome::kBroken;
  }
  at_.stride += strides;
  return Outcome::kBadPacket;
}

inline void DirectRing::Post(uint32_t slot, BlockId block) {
  uint8_t* wqe = wqes_ + size_t{slot} * layout_.wqes_per_block * wqe_bytes_;
  if (layout_.mode == RxMode::kStriding) {
    reinterpret_cast<DataSegment*>(wqe)[1].address = htobe64(AddressOf(block));
  } else {
    WriteScatterLists(wqe, block);
  }
  posted_wqes_ += layout_.wqes_per_block;
  BeforeDoorbellRecord();
  *wq_record_ = htobe32(posted_wqes_);
}

[[gnu::noinline]] void DirectRing::WriteScatterLists(uint8_t* wqe, BlockId block) const {
  uint64_t address = AddressOf(block);
  for (uint32_t i = 0; i < layout_.wqes_per_block; ++i, wqe += wqe_bytes_) {
    DataSegment* list = reinterpret_cast<DataSegment*>(wqe) + (layout_.striding() ? 1 : 0);
    if (layout_.payload_bytes != 0) {
      list[1].address =
          htobe64(queue_.pool().device()->offset +
                  (uint64_t{block} * layout_.wqes_per_block + i) * layout_.payload_bytes);
    }
    for (uint32_t segment = 0; segment < layout_.strides_per_wqe; ++segment) {
      list[segment].address = htobe64(address);
      address += layout_.pitch;
    }
  }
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
