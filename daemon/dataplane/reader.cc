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
               uint64_t id)
    : ring_(ring),
      counters_{.id = id},
      pool_(pool),
      charges_(quota_blocks),
      quota_blocks_(quota_blocks),
      socket_(socket) {}

uint32_t Reader::LowerQuota(uint32_t blocks) {
  Reclaim();
  return quota_blocks_ = std::clamp(blocks, charge_count_, quota_blocks_);
}

uint32_t Reader::RoomAfterGaps() const {
  return ring_.room() - std::min<uint32_t>(ring_.room(), std::popcount(owed_reasons_));
}

bool Reader::CanTake(BlockId block, uint32_t count) {
  const auto fits = [&] { return closed_ || (HasQuotaFor(block) && count <= RoomAfterGaps()); };
  if (fits()) return true;
  Reclaim();
  return fits();
}

inline void Reader::Append(const Burst& burst, uint32_t count, uint32_t packets) {
  if (!IsNewest(burst.block)) {
    uint32_t slot = oldest_charge_ + charge_count_++;
    if (slot >= charges_.size()) slot -= charges_.size();
    newest_charge_ = &charges_[slot];
    newest_charge_->block = burst.block;
    pool_.Hold(burst.block);
  }
  if (ring_.has_spans()) open_block_ = burst.block;
  ring_.Append(burst.descriptors, count);
  Publish(packets);
}

// The cursor is read when a new block begins. That is a cache miss, so the packets go first, and a
// poller with a backlog does it only for some blocks.
void Reader::DeliverWithChecks(const Burst& burst) {
  if (owed_reasons_ != 0 || closed_ || !HasQuotaFor(burst.block) || !ring_.HasRoom(burst.count))
      [[unlikely]] {
    return DeliverWhatFits(burst);
  }
  const uint32_t held = charge_count_;
  Append(burst, burst.count, burst.packets);
  const bool backlog = burst.count == Burst::kMaxDescriptors;
  if (charge_count_ != held && (!backlog || charge_count_ % kBusyBlocksPerReclaim == 0)) Reclaim();
}

void Reader::DeliverWhatFits(const Burst& burst) {
  Reclaim();
  if (closed_) return;
  if (!HasQuotaFor(burst.block)) {
    Lose(GapReason::kQuota, burst.packets);
    return;
  }

  uint32_t count = burst.count;
  uint32_t packets = burst.packets;
  if (const uint32_t room = RoomAfterGaps(); count > room) {
    const auto ends_packet = [](const shm::Descriptor& d) { return (d.flags & shm::kMore) == 0; };
    count = room;
    while (count > 0 && !ends_packet(burst.descriptors[count - 1])) --count;
    packets = std::count_if(burst.descriptors, burst.descriptors + count, ends_packet);
  }
  if (count > 0) {
    if (owed_reasons_ != 0) AppendGaps();
    Append(burst, count, packets);
  }
  if (packets < burst.packets) Lose(GapReason::kRingFull, burst.packets - packets);
}

void Reader::Lose(GapReason reason, uint64_t packets) {
  if (closed_) return;
  const auto index = static_cast<uint32_t>(reason);
  owed_reasons_ |= 1U << index;
  owed_[index] += packets;
  if (index < shm::kCountedGapReasons) counters_.dropped[index] += packets;
  open_block_ = kNoBlock;
}

void Reader::AppendGaps(uint32_t most) {
  for (; owed_reasons_ != 0 && most > 0; --most, owed_reasons_ &= owed_reasons_ - 1) {
    const int index = std::countr_zero(owed_reasons_);
    ring_.AppendNotice(
        GapDescriptor(static_cast<GapReason>(index), std::exchange(owed_[index], 0)));
  }
  last_gap_end_ = ring_.head();
}

bool Reader::OfferGaps(Nanos now) {
  if (owed_reasons_ == 0) return false;
  Reclaim();
  if (closed_) return false;
  if (ring_.room() == 0) return true;
  const bool follows_unread_gap = last_gap_end_ == ring_.head() && ring_.released() < ring_.head();
  if (follows_unread_gap && (now < next_gap_ || ring_.IsHalfOutOfSlots())) return true;
  AppendGaps(ring_.room());
  ring_.Publish();
  next_gap_ = now + kUnreadGapInterval;
  return owed_reasons_ != 0;
}

inline void Reader::DropOldestCharge() {
  pool_.Drop(charges_[oldest_charge_].block);
  if (++oldest_charge_ == charges_.size()) oldest_charge_ = 0;
  if (--charge_count_ == 0) open_block_ = kNoBlock;
}

void Reader::Reclaim() {
  if (cheated_) return;
  if (!ring_.Refresh()) [[unlikely]] {
    cheated_ = true;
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
  if (reason) ring_.AppendNotice(EndDescriptor(*reason));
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
