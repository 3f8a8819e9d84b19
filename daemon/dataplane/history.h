// A queue's recent stream, for readers that are behind. It keeps its blocks out of the free list,
// and only the poller sees it, so the poller may take them back at any time.
#pragma once

#include <vector>

#include "daemon/dataplane/burst.h"

namespace nicd {

class History {
 public:
  // A span of packets, which may be empty, and what was lost after it.
  struct Entry {
    uint64_t span_end() const { return index + span.packets; }
    uint64_t end() const { return span_end() + losses.packets.Sum(); }

    uint64_t index = 0;  // Of its first packet.
    Burst span = {.block = kNoBlock};
    Losses losses;  // Packets that the queue received and did not record count as overwritten.
    uint64_t unrecorded_before = 0;  // In all earlier entries.
    uint64_t doubt = 0;              // Unless it is 0, the losses are not yet known.
  };

  // Entries are numbered from 0, and the numbers never wrap.
  struct Cursor {
    uint64_t entry = 0;
    uint32_t descriptor = 0;
  };

  // One for each block, and as many again for losses that cut a span.
  static constexpr uint64_t EntriesFor(uint64_t blocks) { return 2 * blocks + 64; }

  explicit History(Pool& pool) : pool_(pool), entries_(EntriesFor(pool.blocks())) {}

  bool empty() const { return begin_ == end_; }
  bool full() const { return end_ - begin_ == entries_.size(); }
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }
  const Entry& operator[](uint64_t number) const { return entries_[number % entries_.size()]; }
  const Entry& oldest() const { return (*this)[begin_]; }
  const Entry& newest() const { return *newest_; }

  // The index after all that the entries account for.
  uint64_t end_index() const { return end_index_; }
  uint64_t UnrecordedFrom(uint64_t entry) const {
    return unrecorded_ - (*this)[entry].unrecorded_before;
  }

  // Adds a burst that starts at `index` to the newest span, if it directly follows that.
  bool TryExtend(uint64_t index, const Burst& burst) {
    if (burst.block != open_block_ || index != end_index_) return false;
    newest_->span.count += burst.count;
    newest_->span.packets += burst.packets;
    end_index_ += burst.packets;
    return true;
  }

  // The caller has made room, and has called ReachIndex.
  void Push(uint64_t index, const Burst& span, uint64_t doubt = 0);
  void Pop();

  // Brings the entries up to `index`: packets that went by unrecorded become a loss in the newest.
  void ReachIndex(uint64_t index);

  // A count moves the indexes of all later entries.
  void AddLoss(uint64_t entry, shm::GapReason reason, uint64_t packets);
  void ClearDoubt(uint64_t entry) { At(entry).doubt = 0; }

  // Where the packet with this index is, which is not before the oldest. For one that was lost, the
  // end of the span before it.
  Cursor Find(uint64_t index) const;

 private:
  Entry& At(uint64_t number) { return entries_[number % entries_.size()]; }

  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  BlockId open_block_ = kNoBlock;  // The newest span's, while nothing has come after it.
  Entry* newest_ = nullptr;
  uint64_t end_index_ = 0;
  uint64_t unrecorded_ = 0;
  Pool& pool_;
  std::vector<Entry> entries_;
};

}  // namespace nicd
