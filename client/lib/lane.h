// A reader's end of one queue: turns descriptors into entries, and releases into a cursor.
#pragma once

#include <nicd/nicd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "client/lib/heap.h"
#include "shm/attach.h"
#include "shm/region.h"
#include "shm/ring.h"

namespace nicd::lib {

// What a reader's lanes have seen.
struct Tally {
  uint32_t lanes_ended = 0;
  uint32_t end_reason = 0;
  nicd_totals totals = {};
};

// released_ <= tail_ <= head_: the application holds what lies between the first two.
class Lane {
 public:
  struct Region {
    uintptr_t base = 0;
    uint64_t bytes = 0;
    nicd_memory memory = NICD_MEMORY_HOST;
  };

  // Checks and maps what the daemon sent.
  int Open(const shm::Lane& message, std::span<const shm::Fd> fds, nicd_error* error);
  void AbandonMappings();

  bool is_open() const { return ring_memory_.data() != nullptr; }
  uint16_t queue() const { return queue_; }
  uint64_t quota_bytes() const { return quota_bytes_; }
  const shm::RingReader& ring() const { return ring_; }
  std::span<Region> regions() { return {regions_, region_count_}; }

  // Whole packets only, so it may return 0 and leave a backlog. It keeps END to itself.
  size_t Take(nicd_entry* out, size_t capacity, Tally& tally) {
    if (head_ - tail_ < capacity) {
      // Issued with the load of the head, so that the two misses of a lone descriptor overlap.
      __builtin_prefetch(&ring_[head_]);
      head_ = ring_.LoadHead();
      if (head_ == tail_) return 0;
    }
    const size_t count = std::min<uint64_t>(head_ - tail_, capacity);
    const size_t to_wrap = ring_.entries() - (tail_ & (ring_.entries() - 1));
    uint64_t seen = Convert(tail_, std::min(count, to_wrap), out);
    if (count > to_wrap) [[unlikely]] {
      seen |= Convert(tail_ + to_wrap, count - to_wrap, out + to_wrap);
    }
    if ((seen & kUnusual) != 0) [[unlikely]] {
      return FinishUnusual(out, count, tally);
    }
    tail_ += count;
    tally.totals.delivered += count;
    return count;
  }

  // Whether the last Take left descriptors behind.
  bool has_backlog() const { return head_ != tail_; }
  bool HasNews() const { return ring_.LoadHead() != tail_; }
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
  // Moves the cursor over what is marked, and over gaps, which nobody has to release.
  void Advance();

  uint64_t OffsetOf(uint64_t id) const { return ring_[id - id_base_].offset; }

 private:
  // Marks for 64 positions. Naming their group makes those of earlier laps void, so ReleaseAll has
  // nothing to clear.
  struct Marks {
    uint64_t group;
    uint64_t bits;
  };

  using Words [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uint64_t;

  // In a descriptor's last word: flags that need a second look, or a region other than 0.
  static constexpr uint64_t kUnusual =
      uint64_t{shm::kMore | shm::kGap | shm::kEnd} << 32 | uint64_t{0xffff} << 48;
  static_assert(std::endian::native == std::endian::little);

  // An entry is its descriptor, with the offset made a pointer, and 16 bytes of ours. Treats every
  // descriptor as a packet in region 0, and returns the OR of their last words.
  uint64_t Convert(uint64_t position, size_t count, nicd_entry* out) const {
    const Words* from = reinterpret_cast<const Words*>(&ring_[position]);
    Words* to = reinterpret_cast<Words*>(out);
    const Words base = {regions_[0].base, 0};
    Words ours = {id_base_ + position, queue_ | uint64_t{regions_[0].memory} << 16};
    Words seen = {};
#pragma GCC unroll 2
    for (size_t i = 0; i < count; ++i, from += 2, to += 3) {
      const Words second = from[1];
      to[0] = from[0] + base;
      to[1] = second;
      to[2] = ours;
      seen |= second;
      ours += Words{1, 0};
    }
    return seen[1];
  }

  size_t FinishUnusual(nicd_entry* out, size_t count, Tally& tally);

  Marks& MarksAt(uint64_t position) const { return marks_[position / 64 & (marks_.size() - 1)]; }
  uint64_t MarksFrom(uint64_t position) const {
    const Marks& marks = MarksAt(position);
    return marks.group == position / 64 ? marks.bits >> (position % 64) : 0;
  }

  shm::RingReader ring_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  uint64_t released_ = 0;
  uint64_t id_base_ = 0;  // An entry's id is this plus its position.
  uint16_t queue_ = 0;
  uint16_t region_count_ = 0;
  Region regions_[shm::kMaxRegionsPerQueue];

  Array<Marks> marks_;
  uint64_t quota_bytes_ = 0;
  shm::Mapping ring_memory_;
  shm::Mapping cursor_memory_;
  shm::Mapping region_memory_[shm::kMaxRegionsPerQueue];
};

}  // namespace nicd::lib
