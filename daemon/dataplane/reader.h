// One reader as its poller sees it: a ring, the blocks charged to it, and the loss it is owed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "daemon/dataplane/counters.h"
#include "daemon/dataplane/history.h"
#include "shm/ring_writer.h"

namespace nicd {

// Once attached to a queue, only that queue's poller touches it.
class Reader {
 public:
  // The queue's notes on a reader that is behind in its history.
  struct Backlog {
    History::Cursor cursor;
    std::optional<shm::GapReason> obstacle;  // Why it first took no more, and so why it loses any.
    uint32_t patience = 0;                   // For how many more blocks the queue records for it.
    uint64_t counted_before = 0;             // See Place::counted.
  };

  // A reader that is `named` keeps its place when it leaves. That takes protocol 2.
  Reader(Pool& pool, const shm::RingWriter& ring, uint32_t quota_blocks, int socket,
         uint64_t id = 0, bool named = false);

  // Before any other call.
  void StartAt(uint64_t index) { index_shift_ = index; }

  // Hands over as much of the burst as the ring and the quota allow. Returns how many descriptors.
  uint32_t Deliver(const Burst& burst) {
    return TryExtend(burst) ? burst.count : DeliverWithChecks(burst);
  }

  // The usual case of Deliver, in which the reader's newest span just grows. False if it is not.
  [[gnu::always_inline]] bool TryExtend(const Burst& burst) {
    if (burst.block != open_block_ || !ring_.HasRoom(burst.count)) [[unlikely]]
      return false;
    ring_.Extend(burst.descriptors, burst.count);
    Publish(burst.packets);
    return true;
  }

  void Prefetch(const Burst& burst) const {
    ring_.PrefetchHead();
    if (!IsNewest(burst.block)) ring_.PrefetchCursor();
  }

  // As Deliver, whatever the quota, from a queue that has stopped and so reuses no block.
  uint32_t DeliverLast(const Burst& burst);

  // Whether Deliver would take `count` descriptors of `block` now.
  bool CanTake(BlockId block, uint32_t count);
  shm::GapReason ObstacleTo(BlockId block) const {
    return HasQuotaFor(block) ? shm::GapReason::kRingFull : shm::GapReason::kQuota;
  }

  void Lose(shm::GapReason reason, uint64_t packets);

  // Reads the cursor and frees the blocks it has passed. An impossible value closes the reader.
  void Reclaim();

  // Whether it has released anything since the last call. True the first time.
  bool HasMoved() { return std::exchange(seen_released_, ring_.released()) != ring_.released(); }

  // Publishes an owed gap though no packet follows it. Returns whether one is still owed.
  bool OfferGaps(Nanos now);

  // The same, however many gaps the reader has yet to read.
  bool PublishGaps();

  // After RingWriter::FenceBeforeWakeUps. Returns when to call again, or kNever.
  Nanos WakeIfAsked(Nanos now);

  // Publishes what is owed and an END, if given. Packets stay valid until released.
  void Close(std::optional<shm::EndReason> reason);

  // For a reader that is gone: frees its blocks wherever its cursor stands.
  void DropBlocks();

  // Lowers the quota to `blocks`, or as near as what the reader holds allows. Returns the result.
  uint32_t LowerQuota(uint32_t blocks);

  // The index of the first packet that it has neither been given nor lost.
  uint64_t next_index() const { return index_shift_ + counters_.delivered; }

  // These take protocol 2.
  uint64_t ReleasedIndex();            // Of the first packet that it has not released.
  uint64_t ReleasedIndexLowerBound();  // Quicker: it counts no descriptors.
  Losses UnreleasedLosses();           // With those that it is owed.

  uint64_t head() const { return ring_.head(); }
  uint32_t held_blocks() const { return charge_count_; }
  bool named() const { return named_; }
  bool closed() const { return closed_; }
  bool has_bad_cursor() const { return has_bad_cursor_; }
  Backlog& backlog() { return backlog_; }
  ReaderCounters counters() const;

 private:
  struct Charge {
    BlockId block;
    uint64_t end;  // The ring position after the block's last descriptor.
  };

  void Publish(uint32_t packets) {
    const uint64_t head = ring_.head();
    ring_.Publish();
    newest_charge_->end = head;
    counters_.delivered += packets;
  }
  uint32_t DeliverWithChecks(const Burst& burst);
  uint32_t DeliverWhatFits(const Burst& burst);
  Burst PartThatFits(Burst burst) const;
  void Append(const Burst& burst);
  bool holds_nothing() const { return ring_.released() == ring_.head(); }
  uint64_t IndexAtHead() const { return next_index() - owed_.packets.Sum(); }
  void AppendGaps(uint32_t most = shm::kGapReasons);
  void DropOldestCharge();
  bool IsNewest(BlockId block) const {
    return block == open_block_ || (charge_count_ > 0 && newest_charge_->block == block);
  }
  bool HasQuotaFor(BlockId block) const { return charge_count_ < quota_blocks_ || IsNewest(block); }
  uint32_t RoomAfterGaps() const;

  // The newest charge's block while nothing is owed and the reader is open and takes spans, else
  // kNoBlock: one comparison keeps every rare case off the fast path.
  BlockId open_block_ = kNoBlock;
  Charge* newest_charge_ = nullptr;
  shm::RingWriter ring_;
  ReaderCounters counters_;

  Pool& pool_;
  std::vector<Charge> charges_;  // A circular queue as long as the first quota.
  uint32_t quota_blocks_;
  uint32_t oldest_charge_ = 0;
  uint32_t charge_count_ = 0;

  uint64_t index_shift_ = 0;  // Its first packet's index, plus all that it has lost.
  Losses owed_;
  uint64_t last_gap_end_ = 0;
  Nanos next_gap_ = 0;

  int socket_;
  uint64_t announced_ = 0;  // The head when the wake counter was last read.
  Nanos next_wakeup_ = 0;
  Backlog backlog_;
  uint64_t seen_released_ = UINT64_MAX;
  const bool named_;
  bool closed_ = false;
  bool has_bad_cursor_ = false;
};

}  // namespace nicd
