// A reader's end of one queue: turns descriptors into entries, and releases into a cursor.
#pragma once

#include <nicd/nicd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "client/lib/convert.h"
#include "client/lib/heap.h"
#include "shm/attach.h"
#include "shm/region.h"
#include "shm/ring_reader.h"

namespace nicd::lib {

// What a reader's views have seen.
struct Tally {
  uint32_t queues_ended = 0;
  uint32_t end_reason = 0;
  nicd_totals totals = {};
};

// released_ <= tail_ <= the ring's head: the application holds what lies between the first two.
class QueueView {
 public:
  struct Region {
    uintptr_t base = 0;
    uint64_t bytes = 0;
    nicd_memory memory = NICD_MEMORY_HOST;
  };

  // Checks and maps what the daemon sent.
  int Open(const shm::QueueOffer& message, uint16_t version, std::span<const shm::Fd> fds,
           nicd_error* error);
  void AbandonMappings();

  bool is_open() const { return ring_memory_.data() != nullptr; }
  uint16_t queue() const { return queue_; }
  uint64_t quota_bytes() const { return quota_bytes_; }
  bool has(shm::QueueOffer::Feature feature) const { return (features_ & feature) != 0; }
  const shm::RingReader& ring() const { return ring_; }
  std::span<Region> regions() { return {regions_, region_count_}; }

  // How many descriptors are there to take. It looks for more only if those do not fill `capacity`.
  [[gnu::always_inline]] uint64_t Waiting(size_t capacity) {
    if (const uint64_t known = ring_.head() - tail_; known >= capacity) return known;
    // Issued with the load of the head, so that the two misses of a short burst overlap.
    __builtin_prefetch(ring_.Expected(tail_));
    return ring_.Refresh() - tail_;
  }

  // When one is waiting: takes it from the head's own cache line, if it is an ordinary packet's.
  [[gnu::always_inline]] bool TakeLone(nicd_entry* out, Tally& tally) {
    shm::DescriptorWords words;
    if (!ring_.InRun() || !ring_.LoadLone(words) || (words[3] & kUnusual) != 0) return false;
    words[0] += regions_[0].base;
    shm::StoreWords(words, out);
    out->id = id_base_ + tail_++;
    std::memcpy(reinterpret_cast<char*>(out) + offsetof(nicd_entry, queue), &last_word_,
                sizeof last_word_);
    ++tally.totals.delivered;
    return true;
  }

  // When any are waiting. Whole packets only, so it may return 0 and leave a backlog. An END is
  // recorded in the tally, and not returned.
  size_t TakeWaiting(nicd_entry* out, size_t capacity, Tally& tally) {
    return take_runs_(*this, out, capacity, tally);
  }

  size_t Take(nicd_entry* out, size_t capacity, Tally& tally) {
    const uint64_t waiting = Waiting(capacity);
    if (waiting == 0 || (waiting == 1 && TakeLone(out, tally))) return waiting;
    return TakeWaiting(out, capacity, tally);
  }

  // Whether the last Take left descriptors behind.
  bool has_backlog() const { return ring_.head() != tail_; }
  uint64_t RefreshHead() { return ring_.Refresh(); }
  bool HasNews() { return RefreshHead() != tail_; }
  void AskForWakeUp() { ring_.AskForWakeUp(); }

  bool holds_any() const { return released_ != tail_; }
  void ReleaseAll() {
    if (holds_any()) ring_.Release(released_ = tail_);
  }

  // Out-of-order release: Toggle entries that are held, toggle them back to undo, then Advance.
  bool Spans(uint64_t id) const { return id - id_base_ - released_ < tail_ - released_; }
  bool IsMarked(uint64_t id) const { return (MarksFrom(id - id_base_) & 1) != 0; }
  void Toggle(uint64_t id) {
    const uint64_t position = id - id_base_;
    Marks& marks = MarksAt(position);
    if (marks.group != position / 64) marks = {.group = position / 64, .bits = 0};
    marks.bits ^= uint64_t{1} << (position % 64);
  }
  // Moves the cursor over what is marked.
  void Advance();

  // For a named reader: a gap is released only by ReleaseAll, or with a later packet. So one that
  // the application has yet to act on is still there for the reader that takes its place.
  void HoldLastGaps() { holds_gaps_from_ = 0; }
  void ReleaseLastGaps();

  uint64_t OffsetOf(uint64_t id) const { return ring_[id - id_base_].offset; }

  bool has_indexes() const { return table_memory_.data() != nullptr; }
  uint64_t IndexOf(uint64_t id);

  // Takes and releases all before `head`. Returns the number of packets, with those in gaps.
  uint64_t Discard(uint64_t head, Tally& tally);

 private:
  // A bitmap for 64 positions, with the number of their group. One with a stale number counts as
  // empty, so ReleaseAll has nothing to clear.
  struct Marks {
    uint64_t group;
    uint64_t bits;
  };

  // In a descriptor's last word: flags that need a second look, or a region other than 0.
  static constexpr uint64_t kUnusual =
      uint64_t{shm::kMore | shm::kTruncated | shm::kGap | shm::kEnd} << 32 | uint64_t{0xffff} << 48;

  template <typename Converter>
  size_t TakeRuns(nicd_entry* out, size_t capacity, Tally& tally);
  uint64_t ConvertRuns(decltype(PlainConverter::Convert)* convert, nicd_entry* out, size_t count);
  Stamp StampAt(uint64_t position) const {
    return {regions_[0].base, id_base_ + position, last_word_};
  }
  static size_t TakeRunsPlainly(QueueView& view, nicd_entry* out, size_t capacity, Tally& tally);
  static size_t TakeRunsWithAvx2(QueueView& view, nicd_entry* out, size_t capacity, Tally& tally);
  size_t SkipToEnd(nicd_entry* out, Tally& tally);
  size_t FinishUnusual(nicd_entry* out, size_t count, Tally& tally);

  Marks& MarksAt(uint64_t position) const { return marks_[position / 64 & (marks_.size() - 1)]; }
  uint64_t MarksFrom(uint64_t position) const {
    const Marks& marks = MarksAt(position);
    return marks.group == position / 64 ? marks.bits >> (position % 64) : 0;
  }

  shm::RingReader ring_;
  uint64_t tail_ = 0;
  uint64_t released_ = 0;
  uint64_t id_base_ = 0;    // An entry's id is this plus its position.
  uint64_t last_word_ = 0;  // Of every entry in region 0.
  decltype(&TakeRunsPlainly) take_runs_ = TakeRunsPlainly;
  uint16_t queue_ = 0;
  uint16_t region_count_ = 0;
  Region regions_[shm::kMaxRegionsPerQueue];

  bool has_chains_ = false;                // Until one is taken, each descriptor is a packet.
  uint64_t holds_gaps_from_ = UINT64_MAX;  // A position.
  // The last answer of IndexOf, from which the next need not count far.
  uint64_t indexed_position_ = 0;
  uint64_t indexed_ = NICD_NO_INDEX;

  Array<Marks> marks_;
  uint64_t quota_bytes_ = 0;
  uint32_t features_ = 0;
  shm::Mapping ring_memory_;
  shm::Mapping cursor_memory_;
  shm::Mapping table_memory_;
  shm::Mapping region_memory_[shm::kMaxRegionsPerQueue];
};

}  // namespace nicd::lib
