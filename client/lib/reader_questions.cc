// The calls for which a reader asks the daemon, and waits.
#include "client/lib/error.h"
#include "client/lib/reader.h"

namespace nicd::lib {
namespace {

// A full ring has no room for the gap that a skip leaves, until it has been emptied.
constexpr int kSkipRounds = 3;

}  // namespace

int Reader::Ask(shm::MessageType type, const QueueView& view) {
  if (attachment_->reply.version < shm::kSpanVersion)
    return Fail(&error_, NICD_E_VERSION, "this nicd answers no reader's questions; upgrade it");
  if (state_ != State::kStreaming && state_ != State::kEnded)
    return Fail(&error_, NICD_E_DOWN, "the reader is waiting for nicd; receive until its RESET");
  return connection_.Ask(type, view.queue(), DeadlineAfter(timeout_), &error_);
}

int Reader::Skip(uint64_t* skipped) {
  *skipped = 0;
  for (QueueView& view : views_) {
    for (int round = 0; round < kSkipRounds; ++round) {
      const int status = Ask(shm::MessageType::kSkip, view);
      // Then there is no history, and the ring is all that waits.
      const bool alone = status == NICD_E_VERSION || status == NICD_E_DOWN;
      if (status != NICD_OK && !alone) return status;
      *skipped += view.Discard(alone ? view.RefreshHead() : connection_.answer().head, tally_);
      if (alone || connection_.answer().owes_gap == 0) break;
    }
  }
  return NICD_OK;
}

int Reader::AddCounters(uint32_t queue, nicd_counters& sums) {
  bool found = false;
  for (const QueueView& view : views_) {
    if (queue != NICD_ALL_QUEUES && queue != view.queue()) continue;
    if (const int status = Ask(shm::MessageType::kAskCounters, view); status != NICD_OK)
      return status;
    found = true;
    const shm::Answer& answer = connection_.answer();
    sums.delivered += answer.delivered;
    sums.dropped += answer.dropped;
    sums.lag += answer.lag;
    sums.behind += answer.behind;
    sums.held_bytes += answer.held_bytes;
    sums.queue_received += answer.received;
    sums.queue_bytes += answer.received_bytes;
    sums.queue_errors += answer.errors;
    sums.queue_no_buffer += answer.no_buffer;
    sums.queue_uncounted_gaps += answer.uncounted_gaps;
    sums.queue_readers += answer.readers;
  }
  return found ? NICD_OK
               : Fail(&error_, NICD_E_ARGUMENT, "this reader does not read queue %u", queue);
}

}  // namespace nicd::lib
