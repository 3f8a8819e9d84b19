// One receive queue of a flow: its pool, and the fan-out of a driver's bursts to its readers.
//
// A reader that cannot take a burst falls behind, and is fed from the history until it has caught
// up. queue.cc serves the readers at the present, queue_history.cc those behind, and
// queue_doubts.cc holds all of them back while a driver finds out what it lost.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "daemon/dataplane/history.h"
#include "daemon/dataplane/poller.h"
#include "daemon/dataplane/reader.h"

namespace nicd {

// Where a named reader left off.
struct Place {
  uint64_t index = 0;    // Of the first packet that it did not release.
  uint64_t counted = 0;  // How many from there on are in the queue's totals of loss already.
  uint32_t unreleased_uncounted = 0;  // A bit for each reason of such a gap that was still to come.
  ByReason uncounted = {};            // The queue's counters of those, when it left.
  bool rebuilt = false;               // It left a queue that this one has replaced.
};

class Queue final : public Deferred, public Publisher {
 public:
  static constexpr uint32_t kMaxReaders = kMaxReadersPerQueue;

  struct Shape {
    uint32_t driver_blocks;  // The most that the driver ever holds.
    shm::Clock clock;
    bool verifies_checksums = false;
  };

  Queue(Poller& poller, Pool pool, const Shape& shape);
  ~Queue();  // Its readers and its driver's task have gone.

  Poller& poller() const { return poller_; }
  Pool& pool() { return pool_; }
  const Shape& shape() const { return shape_; }
  std::shared_ptr<const QueuePage> page() const { return page_; }

  // --- For the driver, on the poller: from a task, or inside Poller::Run.

  // A driver within its share always gets one: quotas see to that, and the history gives way.
  [[gnu::always_inline]] BlockId TakeBlock() {
    if (!history_.empty()) [[unlikely]]
      TendHistory();
    return pool_.Take();
  }

  // The driver keeps its own reference to the burst's block until it has no more for it.
  [[gnu::always_inline]] void Publish(const Burst& burst) {
    counters_.received += burst.packets;
    counters_.bytes += burst.bytes;
    if (lone_reader_ != nullptr && lone_reader_->TryExtend(burst)) [[likely]] {
      poller_.Schedule(*this);
    } else {
      FanOut(Burst(burst));  // A copy, so that the usual case can keep it in registers.
    }
  }

  // For a source that can wait: whether every reader has room.
  bool CanPublish(BlockId block, uint32_t count);

  // Tells every reader of loss before the queue. `packets` is 0 if nobody can count it.
  void ReportLoss(shm::GapReason reason, uint64_t packets = 0);

  // Packets may have been lost here, and it will take the driver a moment to find out. Readers wait
  // for that, within limits, so that the gap can go in its place. Doubts are numbered from 1.
  void RaiseDoubt();
  uint64_t doubts() const { return doubts_; }

  // Answers the doubts up to this one. `lost` is their sum, if that is known.
  void SettleDoubts(uint64_t last, std::optional<uint64_t> lost);

  // No packet will follow, for present or future readers.
  void End(shm::EndReason reason);

  uint64_t received() const { return counters_.received; }

  // --- For the readers' owner, on the poller.

  // The reader starts at the present, or else at `place`.
  void Attach(Reader& reader, const Place* place = nullptr);

  // For a queue that has stopped: the reader gets as much of its backlog as its ring holds.
  void Detach(Reader& reader, std::optional<shm::EndReason> reason);

  // For a reader that has gone, or must, while the queue runs on. The history keeps a named
  // reader's place, as long as memory is free, until KeepFrom moves past it.
  std::optional<Place> Leave(Reader& reader, std::optional<shm::EndReason> reason = std::nullopt);
  void KeepFrom(std::optional<uint64_t> index);

  // Turns the reader's backlog into a gap.
  void Skip(Reader& reader);

  std::span<Reader* const> readers() const { return {readers_.data(), reader_count_}; }

  // Reclaims first, so that block counts and lags are current.
  QueueCounters Audit();
  const QueueCounters& counters() const { return counters_; }  // Without what Audit adds.
  ReaderCounters CountersOf(Reader& reader);

  // --- On the control thread. The driver's share and all quotas together never exceed the pool.

  uint32_t unreserved_blocks() const { return unreserved_blocks_; }
  uint32_t reservations() const { return reservations_; }
  void Reserve(uint32_t blocks);
  void Unreserve(uint32_t blocks);

 private:
  std::span<Reader* const> current_readers() const { return readers().first(current_count_); }
  std::span<Reader* const> behind_readers() const { return readers().subspan(current_count_); }
  uint32_t SlotOf(const Reader& reader) const;
  bool IsBehind(const Reader& reader) const { return SlotOf(reader) >= current_count_; }

  void FanOut(const Burst& burst);
  void CountLoss(shm::GapReason reason, uint64_t packets);
  void AddLossesOf(Reader& reader, ByReason& totals);
  void Remove(Reader& reader, std::optional<shm::EndReason> reason);
  Nanos RunDeferred(Nanos now) override;
  void PublishCounters() override;

  // queue_history.cc
  void Record(const Burst& burst);
  void Push(uint64_t index, const Burst& span = {.block = kNoBlock}, uint64_t doubt = 0);
  void FallBehind(uint32_t slot, History::Cursor cursor);
  void Rejoin(uint32_t slot);
  Place PlaceOf(Reader& reader);
  void Resume(Reader& reader, const Place& place);
  void OweMissedUncounted(Reader& reader, const Place& place, uint64_t first_entry);
  Burst RestOfSpan(Reader& reader) const;
  void PassEntry(Reader& reader, shm::GapReason span_reason);
  bool Replay(Reader& reader);
  bool CatchUp(bool even_without_patience);
  void DeliverBacklog(Reader& reader);
  void TendHistory();
  void Trim();
  void EvictOldest();
  void ChoosePath();
  uint32_t FullPatience() const { return 2 * pool_.blocks(); }  // In blocks.

  // queue_doubts.cc
  void LiftDoubts(uint64_t last = UINT64_MAX);
  bool DoubtsEndangerPackets() const;
  Nanos LimitDoubts(Nanos now);

  Poller& poller_;
  Reader* lone_reader_ = nullptr;  // The only one at the present, while nothing is being recorded.
  QueueCounters counters_;
  Pool pool_;
  History history_{pool_};
  bool recording_ = false;

  // The first `current_count_` are at the present, and the rest are behind.
  uint32_t current_count_ = 0;
  uint32_t reader_count_ = 0;
  std::array<Reader*, kMaxReaders> readers_ = {};

  std::optional<uint64_t> kept_from_;  // The oldest place of a named reader that is away.
  uint32_t kept_patience_ = 0;         // For how many more blocks the queue records for those.
  // For each uncounted reason: a place before this index has missed a gap that the history lacks.
  ByReason forgotten_ = {};

  uint64_t doubts_ = 0;
  std::optional<uint64_t> first_doubt_;  // The entry of the history that no reader may pass.
  std::optional<Nanos> doubt_deadline_;

  const Shape shape_;
  std::optional<shm::EndReason> ended_;
  Nanos next_reclaim_ = 0;
  Nanos retry_ = 0;
  const std::shared_ptr<QueuePage> page_ = std::make_shared<QueuePage>();

  uint32_t unreserved_blocks_;
  uint32_t reservations_ = 0;
};

}  // namespace nicd
