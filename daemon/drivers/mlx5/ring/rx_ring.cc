#include "daemon/drivers/mlx5/ring/rx_ring.h"

#include <sys/eventfd.h>

namespace nicd::mlx5 {

RxRing::RxRing(const Setup& setup)
    : mirror_(setup.tags.mirror()),
      queue_(setup.queue),
      layout_(setup.layout),
      lkey_(setup.lkey),
      tags_(setup.tags),
      clock_(setup.clock_context),
      posted_(layout_.posted_blocks, kNoBlock),
      // The card knows device memory by its offset in the dma-buf.
      pool_address_(queue_.pool().data() != nullptr
                        ? reinterpret_cast<uintptr_t>(queue_.pool().data())
                        : queue_.pool().device()->offset),
      channel_(setup.channel),
      alarm_fd_(setup.alarm_fd) {}

void RxRing::Start() {
  failure_.store(Failure::kNone, std::memory_order_relaxed);
  running_ = true;
  for (uint32_t slot = 0; slot < posted_.size(); ++slot) {
    posted_[slot] = queue_.TakeBlock();
    Post(slot, posted_[slot]);
  }
  EnterBlock(0);
  NoteCaughtUp();
}

// The card drops a packet that finds no buffer without a word. That can have happened only just
// before a block that was posted late, as this one may have been.
void RxRing::RaiseDoubt() {
  queue_.RaiseDoubt();
  if (!doubtful_.exchange(true)) eventfd_write(alarm_fd_, 1);
}

void RxRing::CatchUp() {
  // No more than the CQ holds, or a flood would never let it end.
  const uint64_t limit = queue_.received() + layout_.most_completions();
  for (uint32_t polls = layout_.most_completions();
       polls > 0 && queue_.received() < limit && Poll();)
    --polls;
}

void RxRing::Halt() {
  CatchUp();
  running_ = false;
}

void RxRing::Clear() {
  DiscardCompletions();
  for (BlockId& block : posted_) {
    if (block != kNoBlock) queue_.pool().Drop(std::exchange(block, kNoBlock));
  }
}

void RxRing::Fail(Failure failure) {
  running_ = false;
  failure_.store(failure, std::memory_order_relaxed);
  eventfd_write(alarm_fd_, 1);
}

void RxRing::Woken() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  // Acknowledging takes a lock, so it waits until the CQ is destroyed.
  if (ibv_get_cq_event(channel_, &cq, &context) == 0) {
    ++events_;
  } else if (errno != EAGAIN && running_) {
    Fail(Failure::kSense);
  }
}

}  // namespace nicd::mlx5
