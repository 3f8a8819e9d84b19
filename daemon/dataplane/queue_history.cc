// A queue's readers that are behind, the places of those that are away, and what is kept for both.
//
// Cycling through the whole pool costs every reader its cache. So the queue records for a reader
// only while it has patience, which lasts for two laps of the pool after the reader last moved.
// What was recorded stays until the memory is needed.
#include <algorithm>

#include "daemon/dataplane/queue.h"

namespace nicd {
namespace {

using shm::GapReason;

// Keeps a reader with a large quota from holding up the poller.
constexpr uint32_t kEntriesPerReplay = 32;

GapReason ObstacleOf(Reader& reader) {
  return reader.backlog().obstacle.value_or(GapReason::kQuota);
}

// Owes the reader a gap for each of `losses`, less the first `passed` packets. What the history did
// not record is put down to whatever held the reader up.
void Owe(Reader& reader, const Losses& losses, uint64_t passed = 0) {
  ForEachReason(losses.reasons, [&](GapReason reason) {
    const uint64_t packets = losses.packets[reason] - std::min(passed, losses.packets[reason]);
    passed -= losses.packets[reason] - packets;
    if (packets == 0 && IsCounted(reason)) return;
    reader.Lose(reason == GapReason::kOverwritten ? ObstacleOf(reader) : reason, packets);
  });
}

}  // namespace

void Queue::Record(const Burst& burst) {
  const uint64_t index = counters_.index() - burst.packets;
  if (!history_.TryExtend(index, burst)) Push(index, burst);
}

void Queue::Push(uint64_t index, const Burst& span, uint64_t doubt) {
  history_.ReachIndex(index);
  if (history_.full()) EvictOldest();
  history_.Push(index, span, doubt);
}

void Queue::FallBehind(uint32_t slot, History::Cursor cursor) {
  Reader& reader = *readers_[slot];
  reader.backlog().cursor = cursor;
  if (reader.HasMoved()) reader.backlog().patience = FullPatience();
  std::swap(readers_[slot], readers_[--current_count_]);
  ChoosePath();
  poller_.Schedule(*this);
}

void Queue::Rejoin(uint32_t slot) {
  Reader& reader = *readers_[slot];
  reader.backlog().obstacle.reset();
  if (ended_) reader.Close(ended_);
  std::swap(readers_[slot], readers_[current_count_++]);
}

Place Queue::PlaceOf(Reader& reader) {
  using enum GapReason;
  reader.Reclaim();
  history_.ReachIndex(counters_.index());
  Losses losses = reader.UnreleasedLosses();
  if (IsBehind(reader)) {
    const uint64_t next = reader.backlog().cursor.entry;
    losses.packets[kOverwritten] += history_.UnrecordedFrom(next);
    for (uint64_t entry = next; entry != history_.end(); ++entry)
      losses.reasons |= history_[entry].losses.reasons;
  }
  return {
      .index = reader.ReleasedIndex(),
      .counted = losses.packets[kRingFull] + losses.packets[kQuota] + losses.packets[kOverwritten],
      .unreleased_uncounted = losses.reasons & kUncountedReasons,
      .uncounted = counters_.uncounted};
}

void Queue::Resume(Reader& reader, const Place& place) {
  history_.ReachIndex(counters_.index());
  const uint64_t oldest = history_.empty() ? counters_.index() : history_.oldest().index;
  const uint64_t start = std::max(place.index, oldest);
  reader.StartAt(place.index);
  reader.backlog().counted_before = place.counted;
  if (place.rebuilt) {
    reader.Lose(GapReason::kQueueReset, 0);
    // In case this reader, too, leaves before it has released the gap.
    forgotten_[GapReason::kQueueReset] = std::max<uint64_t>(forgotten_[GapReason::kQueueReset], 1);
  }
  if (start != place.index) reader.Lose(GapReason::kOverwritten, start - place.index);

  poller_.Schedule(*this);

  History::Cursor cursor =
      history_.empty() ? History::Cursor{history_.end()} : history_.Find(start);
  reader.backlog().obstacle = GapReason::kOverwritten;
  if (first_doubt_ && cursor.entry >= *first_doubt_) {
    cursor = {*first_doubt_};
  } else if (!history_.empty() && start >= history_[cursor.entry].span_end()) {
    const History::Entry& entry = history_[cursor.entry];
    Owe(reader, {entry.losses.reasons & ~kUncountedReasons, entry.losses.packets},
        start - entry.span_end());
    cursor = {cursor.entry + 1};
  }
  OweMissedUncounted(reader, place, cursor.entry);
  if (cursor.entry == history_.end()) return reader.backlog().obstacle.reset();
  FallBehind(SlotOf(reader), cursor);
}

// The uncounted gaps since the place, but before the entry at which the reader goes on. They take
// no index, so one that lies right at the place is owed only if the last reader had not released
// all of its kind.
void Queue::OweMissedUncounted(Reader& reader, const Place& place, uint64_t first_entry) {
  uint32_t passed = 0;
  for (uint64_t entry = first_entry;
       entry != history_.begin() && history_[--entry].end() >= place.index;)
    passed |= history_[entry].losses.reasons;
  ForEachReason(kUncountedReasons, [&](GapReason reason) {
    const bool is_news = (place.unreleased_uncounted & BitOf(reason)) != 0 ||
                         place.uncounted[reason] != counters_.uncounted[reason];
    if (is_news && ((passed & BitOf(reason)) != 0 || forgotten_[reason] > place.index))
      reader.Lose(reason, 0);
  });
}

void Queue::KeepFrom(std::optional<uint64_t> index) {
  if (index && (!kept_from_ || *index < *kept_from_)) kept_patience_ = FullPatience();
  kept_from_ = index;
  Trim();
}

Burst Queue::RestOfSpan(Reader& reader) const {
  const History::Cursor& cursor = reader.backlog().cursor;
  const History::Entry& entry = history_[cursor.entry];
  return {.descriptors = entry.span.descriptors + cursor.descriptor,
          .count = entry.span.count - cursor.descriptor,
          .packets = static_cast<uint32_t>(entry.span_end() - reader.next_index()),
          .block = entry.span.block};
}

// Moves the reader to the next entry. What it has not taken of this one's span is lost.
void Queue::PassEntry(Reader& reader, GapReason span_reason) {
  History::Cursor& cursor = reader.backlog().cursor;
  if (const Burst rest = RestOfSpan(reader); rest.count != 0)
    reader.Lose(span_reason, rest.packets);
  Owe(reader, history_[cursor.entry].losses);
  cursor = {cursor.entry + 1};
}

// Gives the reader what it has room for. Returns whether that was anything.
bool Queue::Replay(Reader& reader) {
  Reader::Backlog& backlog = reader.backlog();
  const uint64_t end =
      std::min(first_doubt_.value_or(history_.end()), backlog.cursor.entry + kEntriesPerReplay);
  bool progressed = false;
  for (; backlog.cursor.entry < end; progressed = true) {
    if (const Burst rest = RestOfSpan(reader); rest.count != 0) {
      const uint32_t taken = reader.Deliver(rest);
      backlog.cursor.descriptor += taken;
      if (taken != rest.count) {
        if (!backlog.obstacle) backlog.obstacle = reader.ObstacleTo(rest.block);
        return progressed || taken != 0;
      }
    }
    PassEntry(reader, ObstacleOf(reader));
  }
  return progressed;
}

// Returns whether any reader got further.
bool Queue::CatchUp(bool even_without_patience) {
  history_.ReachIndex(counters_.index());
  bool progressed = false;
  for (uint32_t slot = current_count_; slot < reader_count_; ++slot) {
    Reader& reader = *readers_[slot];
    Reader::Backlog& backlog = reader.backlog();
    if (backlog.patience == 0 && !even_without_patience) continue;
    progressed |= Replay(reader);
    if (reader.HasMoved()) backlog.patience = FullPatience();
    if (backlog.cursor.entry == history_.end()) Rejoin(slot);
  }
  ChoosePath();
  return progressed;
}

void Queue::DeliverBacklog(Reader& reader) {
  LiftDoubts();
  history_.ReachIndex(counters_.index());
  reader.Reclaim();
  for (History::Cursor& cursor = reader.backlog().cursor; cursor.entry != history_.end();) {
    cursor.descriptor += reader.DeliverLast(RestOfSpan(reader));
    PassEntry(reader, GapReason::kRingFull);
  }
  std::swap(readers_[SlotOf(reader)], readers_[current_count_++]);
}

void Queue::Skip(Reader& reader) {
  if (!IsBehind(reader)) return;
  history_.ReachIndex(counters_.index());
  const History::Cursor& cursor = reader.backlog().cursor;
  while (cursor.entry != first_doubt_.value_or(history_.end()))
    PassEntry(reader, GapReason::kSkipped);
  if (cursor.entry == history_.end()) Rejoin(SlotOf(reader));
  Trim();
  poller_.Schedule(*this);
}

// Before the driver takes a block.
void Queue::TendHistory() {
  if (first_doubt_ && DoubtsEndangerPackets()) LiftDoubts();
  CatchUp(/*even_without_patience=*/false);
  for (Reader* reader : behind_readers())
    reader->backlog().patience -= std::min(reader->backlog().patience, 1U);
  kept_patience_ -= std::min(kept_patience_, 1U);
  Trim();
  while (pool_.free_blocks() == 0) EvictOldest();
  ChoosePath();
}

// Frees what nobody wants. A named reader at the present has the queue record all the time, and so
// those without patience must then give up what is kept for them.
void Queue::Trim() {
  const bool always_records = std::ranges::any_of(current_readers(), &Reader::named);
  uint64_t entry = first_doubt_.value_or(history_.end());
  uint64_t index =
      kept_patience_ != 0 || !always_records ? kept_from_.value_or(UINT64_MAX) : UINT64_MAX;
  for (uint32_t slot = 0; slot < reader_count_ && !history_.empty(); ++slot) {
    Reader& reader = *readers_[slot];
    if (slot >= current_count_) {
      if (reader.backlog().patience == 0 && always_records) continue;
      entry = std::min(entry, reader.backlog().cursor.entry);
    }
    if (reader.named()) index = std::min(index, reader.ReleasedIndexLowerBound());
  }
  history_.ReachIndex(counters_.index());
  while (history_.begin() < entry && history_.oldest().end() <= index) EvictOldest();
  ChoosePath();
}

// Call History::ReachIndex first: a reader that passes the last entry rejoins the present.
void Queue::EvictOldest() {
  if (first_doubt_ == history_.begin()) LiftDoubts();
  for (uint32_t slot = current_count_; slot < reader_count_; ++slot) {
    Reader& reader = *readers_[slot];
    if (reader.backlog().cursor.entry != history_.begin()) continue;
    PassEntry(reader, ObstacleOf(reader));
    if (reader.backlog().cursor.entry == history_.end()) Rejoin(slot);
  }
  ForEachReason(history_.oldest().losses.reasons & kUncountedReasons,
                [this](GapReason reason) { forgotten_[reason] = history_.oldest().end() + 1; });
  history_.Pop();
}

void Queue::ChoosePath() {
  const auto has_patience = [](Reader* reader) { return reader->backlog().patience != 0; };
  recording_ = first_doubt_ || (kept_from_ && kept_patience_ != 0) ||
               std::ranges::any_of(current_readers(), &Reader::named) ||
               std::ranges::any_of(behind_readers(), has_patience);
  lone_reader_ = current_count_ == 1 && !recording_ ? readers_[0] : nullptr;
}

}  // namespace nicd
