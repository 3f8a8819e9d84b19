#include "daemon/dataplane/queue.h"

#include <algorithm>

namespace nicd {
namespace {

// Reading a cursor takes its cache line from the reader, so a quiet queue does it rarely.
constexpr Nanos kReclaimInterval = kMillisecond;

// Nothing tells a poller that a full ring has room again; it looks, less and less often.
constexpr Nanos kFirstGapRetry = 50 * kMicrosecond;
constexpr Nanos kLastGapRetry = 20 * kMillisecond;

}  // namespace

Queue::Queue(Poller& poller, Pool pool, const Shape& shape)
    : poller_(poller),
      pool_(std::move(pool)),
      shape_(shape),
      unreserved_blocks_(pool_.blocks() - shape.driver_blocks) {
  poller_.CountQueues(+1);
  poller_.Run([this] { poller_.Enlist(*this); });
}

Queue::~Queue() {
  poller_.Run([this] {
    poller_.Cancel(*this);
    poller_.Delist(*this);
  });
  poller_.CountQueues(-1);
}

void Queue::FanOut(const Burst& burst) {
  if (reader_count_ == 0) {
    counters_.unread += burst.packets;
    return;
  }
  // Each reader's core has the lines that its turn needs, so all are asked for at once.
  for (const Reader* reader : readers().subspan(1)) reader->Prefetch(burst);
  for (Reader* reader : readers()) reader->Deliver(burst);
  poller_.Schedule(*this);
}

bool Queue::CanPublish(BlockId block, uint32_t count) {
  return std::ranges::all_of(readers(), [&](Reader* r) { return r->CanTake(block, count); });
}

void Queue::ReportLoss(shm::GapReason reason, uint64_t packets) {
  counters_.received += packets;
  counters_.errors += packets;
  if (reason == shm::GapReason::kQueueReset) ++counters_.resets;
  for (Reader* reader : readers()) reader->Lose(reason, packets);
  poller_.Schedule(*this);
}

void Queue::End(shm::EndReason reason) {
  ended_ = reason;
  for (Reader* reader : readers()) reader->Close(reason);
  poller_.Schedule(*this);
}

void Queue::Attach(Reader& reader) {
  readers_[reader_count_++] = &reader;
  if (ended_) End(*ended_);
}

void Queue::Detach(Reader& reader, std::optional<shm::EndReason> reason) {
  reader.Close(reason);
  reader.DropBlocks();
  if (reader.cheated()) ++counters_.detached;
  *std::ranges::find(readers_, &reader) = readers_[reader_count_ - 1];
  readers_[--reader_count_] = nullptr;
}

QueueCounters Queue::Audit() {
  for (Reader* reader : readers()) reader->Reclaim();
  counters_.free_blocks = pool_.free_blocks();
  return counters_;
}

void Queue::PublishCounters() {
  page_->Publish(Audit(), reader_count_, [this](size_t i) { return readers_[i]->counters(); });
}

Nanos Queue::Settle(Nanos now) {
  if (now >= next_reclaim_) {
    for (Reader* reader : readers()) reader->Reclaim();
    next_reclaim_ = now + kReclaimInterval;
  }
  bool owes_gap = false;
  for (Reader* reader : readers()) owes_gap |= reader->OfferGaps(now);
  gap_retry_ = owes_gap ? std::clamp(2 * gap_retry_, kFirstGapRetry, kLastGapRetry) : 0;

  Nanos again = owes_gap ? now + gap_retry_ : kNever;
  shm::RingWriter::FenceBeforeWakeUps();
  for (Reader* reader : readers()) again = std::min(again, reader->WakeIfAsked(now));
  return again;
}

void Queue::Reserve(uint32_t blocks) {
  unreserved_blocks_ -= blocks;
  ++reservations_;
}

void Queue::Unreserve(uint32_t blocks) {
  unreserved_blocks_ += blocks;
  --reservations_;
}

}  // namespace nicd
