// Carries sorted frames from the poller that received them to the poller of their queue.
#pragma once

#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "shm/ring.h"

namespace nicd::software {

class Packer;

// A ring of bytes with one writer and one reader. It holds copies, so that the source can have its
// buffers back at once.
class Handoff {
 public:
  static constexpr uint32_t kLongestFrame = (64 << 10) + 64;  // The loopback's MTU, and headers.

  static constexpr uint64_t kBytes = 256 << 10;
  // A record that starts near the end runs on into spare lines, and so is always in one piece.
  static constexpr uint64_t kMemoryBytes = kBytes + kLongestFrame + 64;

  // The frame's bytes follow it. One with no packer tells of a loss, whose count is `nanoseconds`.
  struct alignas(32) Record {
    Packer* packer;
    uint64_t nanoseconds;
    uint32_t length;
    uint32_t hash;
    uint32_t rule;
    uint16_t flags;

    const uint8_t* data() const { return reinterpret_cast<const uint8_t*>(this + 1); }
  };

  // What a frame takes of the ring, in whole cache lines.
  static constexpr uint64_t BytesFor(uint32_t length) {
    return (sizeof(Record) + length + 63) & ~uint64_t{63};
  }

  // --- On the writer's poller.

  // Reads the other side's position only if the room is not known to be ample.
  uint64_t Room() {
    // Acquire: the reader's last look at those bytes comes before we reuse them.
    if (written_ - known_taken_ > kBytes / 2) known_taken_ = taken_.load(std::memory_order_acquire);
    return kBytes - (written_ - known_taken_);
  }

  // The caller has checked Room. The reader sees nothing until Publish.
  void Put(const Record& record, const uint8_t* frame) {
    Record* const to = At(written_);
    shm::PrefetchForWriting(At(written_ + kAheadBytes));
    *to = record;
    std::memcpy(to + 1, frame, record.length);
    written_ += BytesFor(record.length);
  }

  void PutLoss(uint64_t packets) {
    *At(written_) = {.nanoseconds = packets};
    written_ += BytesFor(0);
  }

  void Publish() {
    if (std::exchange(announced_, written_) != written_)
      published_.store(written_, std::memory_order_release);
  }

  // --- On the reader's poller.

  // Passes `take` the records that are there now. False if there were none.
  bool TakeAll(auto take) {
    const uint64_t end = published_.load(std::memory_order_acquire);
    uint64_t at = taken_.load(std::memory_order_relaxed);
    if (at == end) return false;
    for (; at != end; at += BytesFor(At(at)->length)) take(*At(at));
    taken_.store(end, std::memory_order_release);
    return true;
  }

 private:
  static constexpr uint64_t kAheadBytes = 1024;

  struct alignas(64) Line {
    Record halves[2];
  };

  Record* At(uint64_t position) { return lines_[position % kBytes / sizeof(Line)].halves; }

  std::vector<Line> lines_{kMemoryBytes / sizeof(Line)};
  alignas(shm::kApart) uint64_t written_ = 0;
  uint64_t announced_ = 0;
  uint64_t known_taken_ = 0;
  alignas(shm::kApart) std::atomic<uint64_t> published_ = 0;
  alignas(shm::kApart) std::atomic<uint64_t> taken_ = 0;
};

}  // namespace nicd::software
