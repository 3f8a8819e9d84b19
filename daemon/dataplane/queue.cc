#include "daemon/dataplane/queue.h"

#include <algorithm>
#include <functional>

namespace nicd {
namespace {

// Reading a cursor takes its cache line from the reader, so a quiet queue does it rarely.
constexpr Nanos kReclaimInterval = kMillisecond;

// Nothing tells a poller that a reader has room again; it looks, less and less often.
constexpr Nanos kFirstRetry = 50 * kMicrosecond;
constexpr Nanos kLastRetry = 20 * kMillisecond;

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

uint32_t Queue::SlotOf(const Reader& reader) const {
  return std::ranges::find(readers_, &reader) - readers_.begin();
}

void Queue::FanOut(const Burst& burst) {
  if (recording_) Record(burst);
  if (reader_count_ == 0) {
    counters_.unread += burst.packets;
    return;
  }
  // Deliver touches cache lines that each reader's core holds. Prefetching overlaps the misses.
  for (uint32_t slot = 1; slot < current_count_; ++slot) readers_[slot]->Prefetch(burst);
  for (uint32_t slot = 0; slot < current_count_; ++slot) {
    const uint32_t taken = readers_[slot]->Deliver(burst);
    if (taken == burst.count) [[likely]]
      continue;
    if (history_.empty() || history_.end_index() != counters_.index()) Record(burst);
    readers_[slot]->backlog().obstacle = readers_[slot]->ObstacleTo(burst.block);
    FallBehind(slot--, {history_.end() - 1, history_.newest().span.count - burst.count + taken});
  }
  poller_.Schedule(*this);
}

bool Queue::CanPublish(BlockId block, uint32_t count) {
  if (!behind_readers().empty()) {
    if (CatchUp(/*even_without_patience=*/true)) poller_.Schedule(*this);
    if (!behind_readers().empty()) return false;
  }
  return std::ranges::all_of(readers(), [&](Reader* r) { return r->CanTake(block, count); });
}

void Queue::CountLoss(shm::GapReason reason, uint64_t packets) {
  if (!IsCounted(reason)) {
    ++counters_.uncounted[reason];
  } else if (reason == shm::GapReason::kNoBuffer) {
    counters_.no_buffer += packets;
  } else {
    counters_.received += packets;
    counters_.errors += packets;
  }
}

void Queue::ReportLoss(shm::GapReason reason, uint64_t packets) {
  history_.ReachIndex(counters_.index());
  if (recording_ && history_.empty()) Push(counters_.index());
  if (!history_.empty()) {
    history_.AddLoss(history_.end() - 1, reason, packets);
  } else if (!IsCounted(reason)) {
    forgotten_[reason] = counters_.index() + 1;
  }
  CountLoss(reason, packets);
  for (Reader* reader : current_readers()) reader->Lose(reason, packets);
  poller_.Schedule(*this);
}

void Queue::End(shm::EndReason reason) {
  ended_ = reason;
  for (Reader* reader : current_readers()) reader->Close(reason);
  poller_.Schedule(*this);
}

void Queue::Attach(Reader& reader, const Place* place) {
  readers_[reader_count_] = &reader;
  std::swap(readers_[current_count_++], readers_[reader_count_++]);
  if (place != nullptr) {
    Resume(reader, *place);
  } else if (first_doubt_) {  // Later packets have no indexes yet.
    reader.StartAt(history_[*first_doubt_].index);
    FallBehind(SlotOf(reader), {*first_doubt_});
  } else {
    reader.StartAt(counters_.index());
  }
  ChoosePath();
  if (ended_) End(*ended_);
}

void Queue::Detach(Reader& reader, std::optional<shm::EndReason> reason) {
  if (IsBehind(reader)) DeliverBacklog(reader);
  Remove(reader, reason);
}

std::optional<Place> Queue::Leave(Reader& reader, std::optional<shm::EndReason> reason) {
  std::optional<Place> place;
  if (reader.named()) {
    place = PlaceOf(reader);
    kept_from_ = std::min(place->index, kept_from_.value_or(place->index));
    kept_patience_ = FullPatience();
  }
  Remove(reader, reason);
  return place;
}

void Queue::AddLossesOf(Reader& reader, ByReason& totals) {
  ByReason dropped = CountersOf(reader).dropped;
  uint64_t& overwritten = dropped[shm::GapReason::kOverwritten];
  overwritten -= std::min(overwritten, reader.backlog().counted_before);
  std::ranges::transform(totals, dropped, totals.begin(), std::plus());
}

void Queue::Remove(Reader& reader, std::optional<shm::EndReason> reason) {
  reader.Close(reason);
  reader.DropBlocks();
  if (reader.has_bad_cursor()) ++counters_.detached;
  AddLossesOf(reader, counters_.dropped);

  uint32_t slot = SlotOf(reader);
  if (slot < current_count_) {
    readers_[slot] = readers_[--current_count_];
    slot = current_count_;
  }
  readers_[slot] = readers_[--reader_count_];
  readers_[reader_count_] = nullptr;
  Trim();
}

ReaderCounters Queue::CountersOf(Reader& reader) {
  ReaderCounters counters = reader.counters();
  if (!IsBehind(reader)) return counters;
  // What was never recorded is lost already, though the reader has yet to come to the gap.
  history_.ReachIndex(counters_.index());
  const Reader::Backlog& backlog = reader.backlog();
  const uint64_t unrecorded = history_.UnrecordedFrom(backlog.cursor.entry);
  counters.dropped[backlog.obstacle.value_or(shm::GapReason::kQuota)] += unrecorded;
  counters.behind = counters_.index() - reader.next_index() - unrecorded;
  return counters;
}

QueueCounters Queue::Audit() {
  for (Reader* reader : readers()) reader->Reclaim();
  Trim();
  QueueCounters counters = counters_;
  counters.free_blocks = pool_.free_blocks() + pool_.only_kept_blocks();
  if (!history_.empty()) counters.history_packets = counters.index() - history_.oldest().index;
  for (Reader* reader : readers()) AddLossesOf(*reader, counters.dropped);
  return counters;
}

void Queue::PublishCounters() {
  page_->Publish(Audit(), reader_count_, [this](size_t i) { return CountersOf(*readers_[i]); });
}

Nanos Queue::RunDeferred(Nanos now) {
  Nanos again = first_doubt_ ? LimitDoubts(now) : kNever;
  if (!behind_readers().empty() && CatchUp(/*even_without_patience=*/true)) retry_ = 0;
  if (now >= next_reclaim_) {
    for (Reader* reader : readers()) reader->Reclaim();
    if (!history_.empty()) Trim();
    next_reclaim_ = now + kReclaimInterval;
  }
  bool waits_for_room = !behind_readers().empty();
  for (Reader* reader : readers()) waits_for_room |= reader->OfferGaps(now);
  retry_ = waits_for_room ? std::clamp(2 * retry_, kFirstRetry, kLastRetry) : 0;
  if (waits_for_room) again = std::min(again, now + retry_);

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
