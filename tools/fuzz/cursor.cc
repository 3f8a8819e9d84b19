// Whatever a reader of protocol 2 writes in its cursor page, and whenever it skips, leaves or
// resumes, an honest reader beside it accounts for every packet intact, and every block comes back.
// Sources: daemon/dataplane/queue.cc daemon/dataplane/queue_history.cc daemon/dataplane/history.cc
// Sources: daemon/dataplane/queue_doubts.cc daemon/dataplane/reader.cc shm/ring_writer.cc
// Sources: shm/region.cc
#include "daemon/dataplane/queue.h"
#include "shm/ring_reader.h"
#include "tools/fuzz/require.h"

namespace nicd {
namespace {

using shm::GapReason;

constexpr uint32_t kBlocks = 9;
constexpr uint32_t kPerBlock = 32;
constexpr uint32_t kSlots = 32;
constexpr uint32_t kQuota = 4;

struct Lane {
  Lane(Queue& queue, bool named)
      : reader(queue.pool(),
               {&ring,
                &cursor,
                shm::kMinRingEntries,
                shm::Clock::kNone,
                {queue.pool().tables(), kSlots}},
               kQuota, /*socket=*/-1, /*id=*/0, named) {}

  struct {
    shm::RingHeader header;
    std::array<shm::Descriptor, kSlots> slots;
  } ring = {};
  shm::CursorPage cursor = {};
  Reader reader;
};

// A packet's `hash` is its number, which stands in for its bytes.
class Run {
 public:
  explicit Run(Poller& poller)
      : queue_(poller, Pool::Create({kBlocks * 4096, 4096, kPerBlock}, {}).value(), {1}) {
    NextBlock();
    queue_.Attach(honest_.reader);
  }

  void Step(uint8_t action, uint8_t value) {
    switch (action % 10) {
      case 0:
      case 1:
        return Send(value, 1 + action / 10 % 3);
      case 2:
        return Scribble(action / 10, value);
      case 3:
        return Read();
      case 4:
        queue_.poller().Step(now_ += value * kMillisecond);
        return;
      case 5:
        return ComeOrGo(value);
      case 6:
        return Ask(value);
      case 7:
        sent_ += value % 2;
        return queue_.ReportLoss(value % 2 != 0 ? GapReason::kReceiveError : GapReason::kLinkDown,
                                 value % 2);
      case 8:
        return queue_.RaiseDoubt();
      default:
        return queue_.SettleDoubts(value % (queue_.doubts() + 1),
                                   action > 127 ? std::nullopt : std::optional(0));
    }
  }

  void Finish() {
    if (hostile_) queue_.Leave(hostile_->reader);
    queue_.KeepFrom(std::nullopt);
    queue_.SettleDoubts(queue_.doubts(), 0);
    for (int turn = 0; turn < 1000 && accounted_ != sent_; ++turn) {
      queue_.poller().Step(now_ += kSecond);
      Read();
    }
    Require(accounted_ == sent_);
    queue_.Leave(honest_.reader);
    queue_.Audit();
    Require(queue_.pool().free_blocks() == kBlocks - 1 && queue_.pool().only_kept_blocks() == 0);
  }

 private:
  void NextBlock() {
    if (block_ != kNoBlock) queue_.pool().Drop(block_);
    block_ = queue_.TakeBlock();
    Require(block_ < kBlocks);
    table_ = queue_.pool().OpenTable(block_);
  }

  void Send(uint32_t packets, uint32_t links) {
    while (packets > 0) {
      if (table_.size() < links) NextBlock();
      const uint32_t count = std::min<uint32_t>(packets, table_.size() / links);
      for (uint32_t i = 0; i < count * links; ++i) {
        table_[i] = {.hash = sent_ + i / links,
                     .flags = static_cast<uint16_t>((i + 1) % links != 0 ? shm::kMore : 0)};
      }
      queue_.Publish({table_.data(), count * links, count, 0, block_});
      table_ = table_.subspan(size_t{count} * links);
      sent_ += count;
      packets -= count;
    }
  }

  void Read() {
    for (const uint64_t head = view_.Refresh(); position_ < head; ++position_) {
      const shm::Descriptor& next = view_.RunAt(position_).front();
      Require((next.flags & shm::kGap) != 0 || next.hash == accounted_);
      accounted_ += (next.flags & shm::kGap) != 0 ? next.offset : (next.flags & shm::kMore) == 0;
    }
    view_.Release(position_);
  }

  void Scribble(uint8_t how, uint64_t value) {
    if (!hostile_) return;
    const uint64_t head = hostile_->ring.header.head;
    const uint64_t old = hostile_->cursor.released;
    const std::array choices = {std::min(old + value, head), head - value, old + value,
                                value << 56};
    hostile_->cursor.released = choices[how % choices.size()];
    hostile_->cursor.wake = value;
  }

  void ComeOrGo(uint8_t value) {
    if (hostile_) {
      if (const std::optional<Place> place = queue_.Leave(hostile_->reader)) place_ = place;
      Require(!place_ || place_->index <= sent_);
      return hostile_.reset();
    }
    const bool named = value % 4 != 0;
    queue_.Attach(hostile_.emplace(queue_, named).reader, named && place_ ? &*place_ : nullptr);
    if (named) queue_.KeepFrom(std::nullopt);
  }

  void Ask(uint8_t value) {
    if (!hostile_) return;
    Reader& reader = hostile_->reader;
    queue_.Audit();
    if (value % 2 != 0) {
      queue_.Skip(reader);
      reader.PublishGaps();
    }
    const ReaderCounters counters = queue_.CountersOf(reader);
    Require(counters.held_blocks <= kQuota && counters.behind <= sent_ &&
            reader.ReleasedIndex() <= sent_);
  }

  Queue queue_;
  BlockId block_ = kNoBlock;
  std::span<shm::Descriptor> table_;
  uint32_t sent_ = 0;
  Nanos now_ = kSecond;

  Lane honest_{queue_, /*named=*/false};
  shm::RingReader view_{&honest_.ring, &honest_.cursor, queue_.pool().tables()};
  uint64_t position_ = 0;
  uint64_t accounted_ = 0;
  std::optional<Lane> hostile_;
  std::optional<Place> place_;
};

}  // namespace
}  // namespace nicd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto poller = nicd::Poller::Create(0, std::nullopt).value();
  nicd::Run run(*poller);
  for (size_t i = 0; i + 1 < size; i += 2) run.Step(data[i], data[i + 1]);
  run.Finish();
  return 0;
}
