// One receive queue of a flow: its pool, and the fan-out of a driver's bursts to its readers.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "daemon/dataplane/poller.h"
#include "daemon/dataplane/pool.h"
#include "daemon/dataplane/reader.h"

namespace nicd {

class Queue final : public Afterwork, public Publisher {
 public:
  static constexpr uint32_t kMaxReaders = kMaxReadersPerQueue;

  struct Shape {
    uint32_t driver_blocks;  // The most that the driver ever holds.
    shm::Clock clock;
  };

  Queue(Poller& poller, Pool pool, const Shape& shape);
  ~Queue();  // Its readers and its driver's task have gone.

  Poller& poller() const { return poller_; }
  Pool& pool() { return pool_; }
  const Shape& shape() const { return shape_; }
  std::shared_ptr<const QueuePage> page() const { return page_; }

  // --- On the poller: from a task, or inside Poller::Run.

  // The driver keeps its own reference to the burst's block until it has no more for it.
  [[gnu::always_inline]] void Publish(const Burst& burst) {
    counters_.received += burst.packets;
    counters_.bytes += burst.bytes;
    if (reader_count_ == 1 && readers_[0]->TryExtend(burst)) [[likely]] {
      poller_.Schedule(*this);
    } else {
      FanOut(Burst(burst));  // A copy, so that the usual case can keep it in registers.
    }
  }

  // For a source that can wait: whether every reader has room.
  bool CanPublish(BlockId block, uint32_t count);

  // Tells every reader of loss before the queue. `packets` is 0 if nobody can count it.
  void ReportLoss(shm::GapReason reason, uint64_t packets = 0);

  // No packet will follow, for present or future readers.
  void End(shm::EndReason reason);

  void Attach(Reader& reader);
  void Detach(Reader& reader, std::optional<shm::EndReason> reason);
  std::span<Reader* const> readers() const { return {readers_.data(), reader_count_}; }

  uint64_t received() const { return counters_.received; }

  // Reclaims first, so that block counts and lags are current.
  QueueCounters Audit();

  // --- On the control thread. The driver's share and all quotas together never exceed the pool.

  uint32_t unreserved_blocks() const { return unreserved_blocks_; }
  uint32_t reservations() const { return reservations_; }
  void Reserve(uint32_t blocks);
  void Unreserve(uint32_t blocks);

 private:
  void FanOut(const Burst& burst);
  Nanos Settle(Nanos now) override;
  void PublishCounters() override;

  Poller& poller_;
  QueueCounters counters_;
  uint32_t reader_count_ = 0;
  std::array<Reader*, kMaxReaders> readers_ = {};
  Pool pool_;
  const Shape shape_;
  std::optional<shm::EndReason> ended_;
  Nanos next_reclaim_ = 0;
  Nanos gap_retry_ = 0;
  const std::shared_ptr<QueuePage> page_ = std::make_shared<QueuePage>();

  uint32_t unreserved_blocks_;
  uint32_t reservations_ = 0;
};

}  // namespace nicd
