// What the receive modes share on the poller: the posted blocks, failure, and completion events.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "daemon/dataplane/queue.h"
#include "daemon/drivers/mlx5/ring/device_clock.h"
#include "daemon/drivers/mlx5/ring/layout.h"
#include "daemon/drivers/mlx5/ring/rule_tags.h"

namespace nicd::mlx5 {

class RxRing : public Task {
 public:
  struct Setup {
    Queue& queue;
    Layout layout;
    uint32_t lkey;
    ibv_context* clock_context;  // Null if the device has no clock.
    ibv_comp_channel* channel;   // Null if the poller never sleeps.
    int alarm_fd;                // An eventfd, written when the ring fails or raises a doubt.
    const RuleTags& tags;
    uint32_t payload_lkey = 0;  // In a split.
  };

  // --- On the poller.

  // Posts every WQE from slot 0 of a work queue that has just left RESET.
  void Start();
  // Delivers what has completed.
  void CatchUp();
  // The same, and stops polling.
  void Halt();
  // Once the card has stopped: forgets completions and gives the posted blocks back.
  void Clear();

  int wake_fd() const override { return channel_ != nullptr ? channel_->fd : -1; }
  void Woken() override;

  // --- On the interface's worker.

  bool failed() const { return failure_.load(std::memory_order_relaxed) != Failure::kNone; }
  bool stopped_by_card() const {
    return failure_.load(std::memory_order_relaxed) == Failure::kCard;
  }
  // Set when the ring raises a doubt in its queue. Only the first one after a clearing has an
  // alarm.
  bool doubtful() const { return doubtful_; }
  void ClearDoubtful() { doubtful_ = false; }
  uint32_t events() const { return events_; }  // Once off the poller: for ibv_ack_cq_events.

 protected:
  enum class Failure {
    kNone,
    kCard,   // It has put the queue in the error state.
    kSense,  // What it wrote does not add up; for all that it knows, the queue still runs.
  };

  explicit RxRing(const Setup& setup);

  // Gives the card the WQEs of `block`, which takes `slot` among the posted blocks.
  virtual void Post(uint32_t slot, BlockId block) = 0;
  virtual void DiscardCompletions() = 0;

  // Stops polling and calls the worker, which may make system calls to reset the queue.
  void Fail(Failure failure);

  // Hands the queue the descriptors from `first` to the cursor.
  [[gnu::always_inline]] void Publish(shm::Descriptor* first, uint32_t packets) {
    if (mirror_) [[unlikely]]
      tags_.LookUp({first, at_.next});
    queue_.Publish({first, static_cast<uint32_t>(at_.next - first), packets,
                    std::exchange(at_.bytes, 0), block_});
  }

  // The card has filled the oldest block: swaps it for a free one, and moves on to the next.
  // `ring` is this one, as its final type.
  [[gnu::always_inline]] void Refill(auto& ring) {
    queue_.pool().Drop(block_);
    ring.Post(oldest_, posted_[oldest_] = queue_.TakeBlock());
    EnterBlock((oldest_ + 1) & (layout_.posted_blocks - 1));
    attend_from_ = 0;
    if (blocks_in_time_ == 0) [[unlikely]]
      return RaiseDoubt();
    --blocks_in_time_;
  }

  // The CQ is empty, so the card is still in the oldest block, and has all the others in time.
  void NoteCaughtUp() {
    blocks_in_time_ = layout_.posted_blocks - 1;
    attend_from_ = layout_.strides_per_block();
  }

  // Writes the links of a frame that starts in `stride`; returns their end.
  shm::Descriptor* Chain(shm::Descriptor* out, const shm::Descriptor& packet, uint32_t stride,
                         uint32_t length) const {
    shm::Descriptor link = packet;
    link.offset = at_.offset + uint64_t{stride} * layout_.pitch;
    const uint16_t flags = link.flags;
    link.flags |= shm::kMore;
    link.length = layout_.stride_bytes;
    for (; length > layout_.stride_bytes; length -= layout_.stride_bytes) {
      *out++ = link;
      link.offset += layout_.pitch;
    }
    link.flags = flags;
    link.length = length;
    *out++ = link;
    return out;
  }

  uint64_t AddressOf(BlockId block) const { return pool_address_ + queue_.pool().OffsetOf(block); }

  bool running_ = false;
  const bool mirror_;
  BlockId block_ = kNoBlock;  // The oldest that is posted.
  // A burst that ends at this stride or beyond needs a Refill, or a look at whether it caught up.
  uint32_t attend_from_ = 0;
  BlockCursor at_;
  // No stride gives more than its share of descriptors, so only vector stores need to heed this.
  shm::Descriptor* table_end_ = nullptr;
  Queue& queue_;
  const Layout layout_;
  const uint32_t lkey_;
  const RuleTags& tags_;
  DeviceClock clock_;

 private:
  [[gnu::noinline, gnu::cold]] void RaiseDoubt();

  void EnterBlock(uint32_t slot) {
    oldest_ = slot;
    block_ = posted_[slot];
    const std::span table = queue_.pool().OpenTable(block_);
    shm::ClaimFirst(table.data(), table.size() - (table_end_ - at_.next));  // As many as last time.
    at_ = {.offset = queue_.pool().OffsetOf(block_), .next = table.data()};
    table_end_ = table.data() + table.size();
  }

  std::vector<BlockId> posted_;
  uint32_t oldest_ = 0;
  // How many blocks after the oldest were surely posted before the card wanted them.
  uint32_t blocks_in_time_ = 0;
  const uint64_t pool_address_;  // As the card knows it.
  ibv_comp_channel* const channel_;
  uint32_t events_ = 0;
  const int alarm_fd_;
  std::atomic<bool> doubtful_ = false;
  std::atomic<Failure> failure_ = Failure::kNone;
};

}  // namespace nicd::mlx5
