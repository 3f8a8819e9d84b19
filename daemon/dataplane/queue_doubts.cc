// Loss before the queue that a poller suspects, but that only a system call can confirm and count.
//
// A doubt is an entry of the history that no reader passes. The driver goes on receiving meanwhile,
// so the wait loses nothing. If the answer is too long in coming the readers go on, and any gap
// then comes late.
#include "daemon/dataplane/queue.h"

namespace nicd {
namespace {

constexpr Nanos kLongestDoubt = 50 * kMillisecond;

}  // namespace

void Queue::RaiseDoubt() {
  Push(counters_.index(), {.block = kNoBlock}, ++doubts_);
  if (!first_doubt_) first_doubt_ = history_.end() - 1;
  while (current_count_ > 0) FallBehind(0, {history_.end() - 1});
  ChoosePath();
  poller_.Schedule(*this);
}

void Queue::SettleDoubts(uint64_t last, std::optional<uint64_t> lost) {
  using enum shm::GapReason;
  if (lost) {
    if (*lost != 0 && first_doubt_) {
      history_.AddLoss(*first_doubt_, kNoBuffer, *lost);
      CountLoss(kNoBuffer, *lost);
    } else if (*lost != 0) {
      ReportLoss(kNoBuffer, *lost);
    }
  } else {
    // The loss may lie at any of them, and at those that were raised while the driver looked.
    for (uint64_t entry = first_doubt_.value_or(history_.end()); entry != history_.end(); ++entry) {
      if (history_[entry].doubt == 0 || (history_[entry].losses.reasons & BitOf(kOverrun)) != 0)
        continue;
      history_.AddLoss(entry, kOverrun, 0);
      CountLoss(kOverrun, 0);
    }
    if (!first_doubt_) ReportLoss(kOverrun);
  }
  LiftDoubts(last);
}

void Queue::LiftDoubts(uint64_t last) {
  if (!first_doubt_ || history_[*first_doubt_].doubt > last) return;
  uint64_t entry = *first_doubt_;
  for (; entry != history_.end() && history_[entry].doubt <= last; ++entry)
    history_.ClearDoubt(entry);
  first_doubt_ = entry != history_.end() ? std::optional(entry) : std::nullopt;
  doubt_deadline_.reset();
  retry_ = 0;
  poller_.Schedule(*this);
}

// Whether what waits behind the first doubt, at no more than a block to an entry, takes half of the
// memory that the history can have.
bool Queue::DoubtsEndangerPackets() const {
  uint64_t needed =
      shape_.driver_blocks + 2 * (history_.end() - first_doubt_.value_or(history_.end()));
  for (const Reader* reader : readers()) needed += reader->held_blocks();
  return needed > pool_.blocks();
}

// The wait is timed from here, since the poller's clock is stale when it has just been held up.
// Returns when to call again.
Nanos Queue::LimitDoubts(Nanos now) {
  if (!doubt_deadline_) doubt_deadline_ = now + kLongestDoubt;
  if (now < *doubt_deadline_) return *doubt_deadline_;
  LiftDoubts();
  return kNever;
}

}  // namespace nicd
