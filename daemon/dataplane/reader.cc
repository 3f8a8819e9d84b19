#include "daemon/dataplane/reader.h"

#include <sys/socket.h>

#include <algorithm>
#include <bit>

#include "daemon/dataplane/client_memory.h"

namespace nicd {
namespace {

using shm::GapReason;

// A reader that is over its quota would otherwise have its ring filled with a gap for each burst.
constexpr Nanos kUnreadGapInterval = 10 * kMillisecond;

constexpr uint32_t kBusyBlocksPerReclaim = 6;

}  // namespace

Reader::Reader(Pool& pool, const shm::RingWriter& ring, uint32_t quota_blocks, int socket,
               uint64_t id, bool named)
    : ring_(ring),
      counters_{.id = id},
      pool_(pool),
      charges_(quota_blocks),
      quota_blocks_(quota_blocks),
      socket_(socket),
      named_(named) {}

uint32_t Reader::LowerQuota(uint32_t blocks) {
  Reclaim();
  return quota_blocks_ = std::clamp(blocks, charge_count_, quota_blocks_);
}

uint32_t Reader::RoomAfterGaps() const {
  return ring_.room() - std::min<uint32_t>(ring_.room(), std::popcount(owed_.reasons));
}

bool Reader::CanTake(BlockId block, uint32_t count) {
  const auto fits = [&] { return closed_ || (HasQuotaFor(block) && count <= RoomAfterGaps()); };
  if (fits()) return true;
  Reclaim();
  return fits();
}

inline void Reader::Append(const Burst& burst) {
  if (!IsNewest(burst.block)) {
    if (newest_charge_ != nullptr && newest_charge_->block != burst.block) ring_.EndSpan();
    uint32_t slot = oldest_charge_ + charge_count_++;
    if (slot >= charges_.size()) slot -= charges_.size();
    newest_charge_ = &charges_[slot];
    newest_charge_->block = burst.block;
    pool_.Hold(burst.block);
  }
  if (ring_.has_spans()) open_block_ = burst.block;
  ring_.Append(burst.descriptors, burst.count, next_index());
  Publish(burst.packets);
}

// The cursor is read when a new block begins. That is a cache miss, so the packets go first, and a
// poller with a backlog does it only for some blocks.
uint32_t Reader::DeliverWithChecks(const Burst& burst) {
  if (owed_.reasons != 0 || closed_ || !HasQuotaFor(burst.block) || !ring_.HasRoom(burst.count))
      [[unlikely]] {
    return DeliverWhatFits(burst);
  }
  const uint32_t held = charge_count_;
  Append(burst);
  const bool backlog = burst.count >= Burst::kMaxDescriptors;
  if (charge_count_ != held && (!backlog || charge_count_ % kBusyBlocksPerReclaim == 0)) Reclaim();
  return burst.count;
}

Burst Reader::PartThatFits(Burst burst) const {
  if (burst.count <= RoomAfterGaps()) return burst;
  burst.count = RoomAfterGaps();
  while (burst.count > 0 && (burst.descriptors[burst.count - 1].flags & shm::kMore) != 0)
    --burst.count;
  burst.packets = shm::CountPackets(burst.descriptors, burst.count);
  return burst;
}

uint32_t Reader::DeliverWhatFits(const Burst& burst) {
  Reclaim();
  if (closed_) return burst.count;
  if (!HasQuotaFor(burst.block)) return 0;
  const Burst part = PartThatFits(burst);
  if (part.count == 0) return 0;
  if (owed_.reasons != 0) AppendGaps();
  Append(part);
  return part.count;
}

uint32_t Reader::DeliverLast(const Burst& burst) {
  const Burst part = PartThatFits(burst);
  if (closed_ || part.count == 0) return 0;
  AppendGaps();
  ring_.EndSpan();
  ring_.Append(part.descriptors, part.count, next_index());
  counters_.delivered += part.packets;
  return part.count;
}

void Reader::Lose(GapReason reason, uint64_t packets) {
  if (closed_) return;
  owed_.Add(reason, packets);
  counters_.dropped[reason] += packets;
  index_shift_ += packets;
  open_block_ = kNoBlock;
}

void Reader::AppendGaps(uint32_t most) {
  for (; owed_.reasons != 0 && most > 0; --most, owed_.reasons &= owed_.reasons - 1) {
    const auto reason = static_cast<GapReason>(std::countr_zero(owed_.reasons));
    const uint64_t index = IndexAtHead();
    ring_.AppendNotice(GapDescriptor(reason, std::exchange(owed_.packets[reason], 0)), index);
  }
  last_gap_end_ = ring_.head();
}

bool Reader::OfferGaps(Nanos now) {
  if (owed_.reasons == 0) return false;
  Reclaim();
  if (closed_) return false;
  if (ring_.room() == 0) return true;
  const bool follows_unread_gap = last_gap_end_ == ring_.head() && !holds_nothing();
  if (follows_unread_gap && (now < next_gap_ || ring_.IsHalfOutOfSlots())) return true;
  next_gap_ = now + kUnreadGapInterval;
  return PublishGaps();
}

bool Reader::PublishGaps() {
  AppendGaps(ring_.room());
  ring_.Publish();
  return owed_.reasons != 0;
}

// The bound is for a reader that was detached, whose tables may have been reused.
uint64_t Reader::ReleasedIndex() {
  return holds_nothing() ? IndexAtHead() : std::min(ring_.IndexAtCursor(), IndexAtHead());
}

uint64_t Reader::ReleasedIndexLowerBound() {
  return holds_nothing() ? IndexAtHead() : shm::IndexOf(ring_.UnreleasedSlot(0));
}

Losses Reader::UnreleasedLosses() {
  Losses losses = owed_;
  for (uint32_t left = holds_nothing() ? 0 : ring_.CountUnreleasedSlots(); left > 0;) {
    const shm::Descriptor& slot = ring_.UnreleasedSlot(--left);
    if ((slot.flags & shm::kGap) != 0) losses.Add(static_cast<GapReason>(slot.rule), slot.offset);
  }
  return losses;
}

inline void Reader::DropOldestCharge() {
  pool_.Drop(charges_[oldest_charge_].block);
  if (++oldest_charge_ == charges_.size()) oldest_charge_ = 0;
  if (--charge_count_ == 0) open_block_ = kNoBlock;
}

void Reader::Reclaim() {
  if (has_bad_cursor_) return;
  if (!ring_.Refresh()) [[unlikely]] {
    has_bad_cursor_ = true;
    Close(shm::EndReason::kBadCursor);
    DropBlocks();
    shutdown(socket_, SHUT_RD);  // The control thread sees a hang-up, and does the rest.
    return;
  }
  while (charge_count_ > 0 && charges_[oldest_charge_].end <= ring_.released()) DropOldestCharge();
}

void Reader::DropBlocks() {
  while (charge_count_ > 0) DropOldestCharge();
}

Nanos Reader::WakeIfAsked(Nanos now) {
  if (announced_ == ring_.head()) return kNever;
  if (now < next_wakeup_) return next_wakeup_;
  announced_ = ring_.head();
  if (ring_.WantsWakeUp()) {
    next_wakeup_ = SendWakeUp(socket_, now);
    ++counters_.wakeups;
  }
  return kNever;
}

void Reader::Close(std::optional<shm::EndReason> reason) {
  if (std::exchange(closed_, true)) return;
  open_block_ = kNoBlock;
  AppendGaps();
  if (reason) ring_.AppendNotice(EndDescriptor(*reason), next_index());
  ring_.Publish();
  // For every other reason the queue stops too, and so what the reader has not read stays as it is.
  if (reason == shm::EndReason::kBadCursor) ring_.Abandon();
}

ReaderCounters Reader::counters() const {
  ReaderCounters counters = counters_;
  counters.lag = ring_.head() - ring_.released();
  counters.held_blocks = charge_count_;
  return counters;
}

}  // namespace nicd
