// One reader as its poller sees it: a ring, the blocks charged to it, and the loss it is owed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/dataplane/counters.h"
#include "daemon/dataplane/pool.h"
#include "daemon/util/clock.h"
#include "shm/ring_writer.h"

namespace nicd {

// Finished descriptors of whole packets that all lie in one block. They are in that block's table,
// where they directly follow its last burst.
struct Burst {
  static constexpr uint32_t kMaxDescriptors = 256;

  const shm::Descriptor* descriptors;
  uint32_t count;
  uint32_t packets;
  uint64_t bytes;
  BlockId block;
};

// Once attached to a queue, only that queue's poller touches it.
class Reader {
 public:
  Reader(Pool& pool, const shm::RingWriter& ring, uint32_t quota_blocks, int socket,
         uint64_t id = 0);

  // Hands over as much of the burst as the ring and the quota allow, and owes a gap for the rest.
  void Deliver(const Burst& burst) {
    if (!TryExtend(burst)) DeliverWithChecks(burst);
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

  // Whether Deliver would take `count` descriptors of `block` now, without loss.
  bool CanTake(BlockId block, uint32_t count);

  void Lose(shm::GapReason reason, uint64_t packets);

  // Reads the cursor and frees the blocks it has passed. An impossible value closes the reader.
  void Reclaim();

  // Publishes an owed gap though no packet follows it. Returns whether one is still owed.
  bool OfferGaps(Nanos now);

  // After RingWriter::FenceBeforeWakeUps. Returns when to call again, or kNever.
  Nanos WakeIfAsked(Nanos now);

  // Publishes what is owed and an END, if given. Packets stay valid until released.
  void Close(std::optional<shm::EndReason> reason);

  // For a reader that is gone: frees its blocks wherever its cursor stands.
  void DropBlocks();

  // Lowers the quota to `blocks`, or as near as what the reader holds allows. Returns the result.
  uint32_t LowerQuota(uint32_t blocks);

  bool cheated() const { return cheated_; }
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
  void DeliverWithChecks(const Burst& burst);
  void DeliverWhatFits(const Burst& burst);
  void Append(const Burst& burst, uint32_t count, uint32_t packets);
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

  uint32_t owed_reasons_ = 0;  // A bit for each GapReason.
  std::array<uint64_t, shm::kGapReasons> owed_ = {};
  uint64_t last_gap_end_ = 0;
  Nanos next_gap_ = 0;

  int socket_;
  uint64_t announced_ = 0;  // The head when the wake counter was last read.
  Nanos next_wakeup_ = 0;
  bool closed_ = false;
  bool cheated_ = false;
};

}  // namespace nicd
