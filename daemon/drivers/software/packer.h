// Copies frames into one queue's pool, as a striding RQ would place them.
#pragma once

#include <algorithm>
#include <cstring>

#include "daemon/dataplane/queue.h"

namespace nicd::software {

// It lives on the queue's poller, which may not be that of the packer beside it.
class alignas(shm::kApart) Packer {
 public:
  Packer(Queue& queue, uint32_t stride_bytes) : queue_(queue), stride_bytes_(stride_bytes) {}

  Queue& queue() const { return queue_; }
  bool CanEverHold(uint32_t length) const {
    return length > 0 && length <= queue_.pool().block_bytes();
  }

  // Whether Put may be called for a frame of `length`, with no Prepare.
  bool Ready(uint32_t length) const { return next_ != limit_ && length <= block_end_ - offset_; }
  bool has_burst() const { return has_burst_; }

  // Publishes what is pending and begins a burst, in a new block if `length` needs one. With
  // `lossless` it fails unless every reader has room.
  bool Prepare(uint32_t length, bool lossless);

  // Copies `length` bytes. Returns the descriptor, with its offset and `captured` filled in.
  shm::Descriptor& Put(const uint8_t* frame, uint32_t length, uint32_t captured) {
    uint8_t* const to = pool_ + offset_;
    // Readers share these lines from the block's last use, and taking one back is slow.
    shm::PrefetchForWriting(pool_ +
                            std::min(offset_ + kStridesAhead * stride_bytes_, block_end_ - 1));
    if (length >= 32 && length <= 64) {  // Here a call would cost more than the copy.
      std::memcpy(to, frame, 32);
      std::memcpy(to + length - 32, frame + length - 32, 32);
    } else {
      std::memcpy(to, frame, length);
    }
    shm::PrefetchForWriting(next_ + shm::kWriteAhead);
    shm::Descriptor& descriptor = *next_++;
    descriptor.offset = offset_;
    descriptor.length = captured;
    offset_ += (length + stride_bytes_ - 1) & ~(stride_bytes_ - 1);
    bytes_ += captured;
    return descriptor;
  }

  void Publish();
  // Also ends the burst.
  void Finish();
  void DropBlock();

 private:
  friend class Sorter;

  static constexpr uint64_t kStridesAhead = 16;

  // In the block's table: first_ <= next_ <= limit_ <= table_end_.
  shm::Descriptor* first_ = nullptr;  // The first that is not published.
  shm::Descriptor* next_ = nullptr;
  shm::Descriptor* limit_ = nullptr;
  shm::Descriptor* table_end_ = nullptr;
  uint64_t offset_ = 0;
  uint64_t block_end_ = 0;
  uint64_t bytes_ = 0;
  Queue& queue_;
  uint8_t* const pool_ = queue_.pool().data();
  const uint32_t stride_bytes_;
  BlockId block_ = kNoBlock;
  bool has_burst_ = false;
  Packer* sibling_ = nullptr;  // The next on its sorter.
};

}  // namespace nicd::software
