#include "client/lib/reader.h"

#include <algorithm>
#include <bit>

#include "client/lib/error.h"

namespace nicd::lib {
namespace {

constexpr int64_t kHangUpTimeout = 5 * kSecond;
constexpr int64_t kRetryInterval = 50 * kMillisecond;
// A reader that never sleeps looks for a dead daemon after this much silence, then at intervals.
constexpr int64_t kSilenceBeforeCheck = 260 * kMillisecond;
constexpr int64_t kCheckInterval = 100 * kMillisecond;
constexpr int32_t kMaxPollsPerClock = 32;
constexpr uint32_t kSpinsPerClock = 32;

}  // namespace

Reader::~Reader() {
  // The daemon closes its end only after the card has stopped writing.
  if (handshake_.has_dmabuf()) connection_.HangUp(DeadlineAfter(hang_up_timeout_));
  const ForkLock lock;
  fork_watch_.Stop(lock);
  connection_.CloseAll();
  handshake_.DropDmaBuf();
}

int Reader::Attach(const char* flow, const nicd_options& options, const nicd_dmabuf* dmabuf) {
  if (handshake_.Configure(flow, options, &error_) != NICD_OK) return error_.code;
  reconnect_ = (options.flags & NICD_NO_RECONNECT) == 0;
  {
    const ForkLock lock;
    const auto in_child = [](void* self) {
      static_cast<Reader*>(self)->state_ = State::kForked;
      static_cast<Reader*>(self)->connection_.CloseAll();
      static_cast<Reader*>(self)->handshake_.DropDmaBuf();
    };
    if (!fork_watch_.Start(lock, in_child, this)) {
      return Fail(&error_, NICD_E_RESOURCES, "pthread_atfork: out of memory");
    }
    if (dmabuf != nullptr && handshake_.Bring(*dmabuf, &error_) != NICD_OK) return error_.code;
    if (connection_.Open(lock, &error_) != NICD_OK) return error_.code;
  }

  timeout_ = TimeoutOrDefault(options.timeout_ns);
  const int64_t deadline = DeadlineAfter(timeout_);
  for (int status = StepHandshake(); status != NICD_OK; status = StepHandshake()) {
    if (status != Handshake::kPending && status != NICD_E_TIMEOUT) return status;
    if (Now() >= deadline) {
      return Fail(&error_, NICD_E_TIMEOUT,
                  "nicd did not answer at %s within %g s; is it stopped or overloaded?",
                  handshake_.path(), static_cast<double>(timeout_) / kSecond);
    }
    status = connection_.Sleep(std::min(deadline, NextRetry()), &error_);
    if (status != NICD_OK && status != NICD_E_INTERRUPTED) return status;
  }
  Adopt();
  hang_up_timeout_ = kHangUpTimeout;
  error_ = {};
  return NICD_OK;
}

// ---- Receiving ----

int Reader::ReceiveWaiting(nicd_entry* entries, size_t capacity) {
  if (const size_t count = views_[0].TakeWaiting(entries, capacity, tally_); count != 0) [[likely]]
    return static_cast<int>(count);
  return views_[0].has_backlog() ? TooShort(capacity) : NothingCame(entries, capacity);
}

int Reader::ReceiveInTurn(nicd_entry* entries, size_t capacity) {
  if (state_ != State::kStreaming) return ReceiveSlowly(entries, capacity);
  const int count = Gather(entries, capacity);
  return count != 0 ? count : NothingCame(entries, capacity);
}

// Each call starts after the view that filled the last one, so a busy queue cannot starve another.
int Reader::Gather(nicd_entry* entries, size_t capacity) {
  size_t count = 0;
  size_t index = next_view_;
  const bool on_demand = attachment_->reply.on_demand != 0;
  for (size_t left = views_.size(); left > 0 && count < capacity; --left) {
    QueueView& view = views_[index];
    size_t taken = on_demand ? TakeSubscribed(view, entries + count, capacity - count)
                             : view.Take(entries + count, capacity - count, tally_);
    if (taken == kNoneWanted) {
      taken = 0;
    } else if (taken == 0 &&
               view.has_backlog()) {  // Its chain did not fit, so it goes first next time.
      next_view_ = index;
      return count == 0 ? TooShort(capacity) : static_cast<int>(count);
    }
    if (++index == views_.size()) index = 0;
    if (taken != 0) next_view_ = index;
    count += taken;
  }
  return static_cast<int>(count);
}

int Reader::TooShort(size_t capacity) {
  return Fail(&error_, NICD_E_SHORT_ARRAY,
              "the next packet does not fit an array of %zu entries; %d are enough for any",
              capacity, NICD_MAX_LINKS);
}

int Reader::ReceiveSlowly(nicd_entry* entries, size_t capacity) {
  if (state_ == State::kStreaming) {
    if (tally_.queues_ended == views_.size()) {
      End(tally_.end_reason);
    } else if (TimeToCheckSocket() && !connection_.Drain()) {
      state_ = State::kDraining;
    }
  }
  if (state_ == State::kDraining) {
    if (const int count = Gather(entries, capacity); count != 0) return count;
    if (tally_.queues_ended != 0) {
      End(tally_.end_reason);
    } else if (!reconnect_) {
      End(NICD_END_DAEMON_GONE);
    } else {
      const ForkLock lock;
      connection_.CloseSocket(lock);
      state_ = State::kConnecting;
    }
  }
  if (state_ == State::kConnecting) {
    const int64_t tick = Now(CLOCK_MONOTONIC_COARSE);
    if (std::exchange(last_tick_, tick) != tick) Reconnect();
  }

  switch (state_) {
    case State::kConnected:
      Adopt();
      ++tally_.totals.resets;
      entries[0] = {.flags = NICD_RESET};
      return 1;
    case State::kEnded:
      entries[0] = {.flags = NICD_END, .reason = tally_.end_reason};
      return 1;
    default:
      return 0;
  }
}

// Reads the clock on few of a tight loop's polls, but on each of a slow caller's.
bool Reader::TimeToCheckSocket() {
  const int64_t tick = Now(CLOCK_MONOTONIC_COARSE);
  const bool same_tick = std::exchange(last_tick_, tick) == tick;
  polls_per_clock_ = same_tick ? std::min(2 * polls_per_clock_, kMaxPollsPerClock) : 1;
  polls_to_clock_ = polls_per_clock_;
  if (std::exchange(delivered_at_last_tick_, tally_.totals.delivered) != tally_.totals.delivered) {
    check_socket_at_ = tick + kSilenceBeforeCheck;
  }
  if (tick < check_socket_at_) return false;
  check_socket_at_ = tick + kCheckInterval;
  return true;
}

int Reader::Spin(nicd_entry* entries, size_t capacity, int64_t timeout) {
  int64_t deadline = 0;  // Not read until the first spins have failed.
  for (uint32_t spins = 1;; ++spins) {
    if (const int count = Receive(entries, capacity); count != 0 || timeout == 0) return count;
    shm::CpuRelax();
    if (timeout < 0 || spins % kSpinsPerClock != 0) continue;
    if (deadline == 0) {
      deadline = DeadlineAfter(timeout);
    } else if (Now() >= deadline) {
      return 0;
    }
  }
}

int Reader::Wait(nicd_entry* entries, size_t capacity, int64_t timeout) {
  int64_t deadline = 0;
  for (;;) {
    if (const int count = Receive(entries, capacity); count != 0 || timeout == 0) return count;
    if (deadline == 0) {
      deadline = DeadlineAfter(timeout);
    } else if (deadline != kNever && Now() >= deadline) {
      return 0;
    }
    if (ReadyOrArmed()) continue;
    if (connection_.Sleep(std::min(deadline, NextRetry()), &error_) != NICD_OK) return error_.code;
  }
}

int Reader::Arm() {
  const bool ready = ReadyOrArmed();
  if (connection_.SetAlarm(ready ? 0 : NextRetry(), &error_) != NICD_OK) return error_.code;
  return ready ? 1 : 0;
}

// If false, the socket turns readable, or NextRetry() comes, before a receive has work to do.
bool Reader::ReadyOrArmed() {
  if (state_ == State::kConnecting) {
    Reconnect();
    return state_ != State::kConnecting;
  }
  if (state_ != State::kStreaming || tally_.queues_ended == views_.size()) return true;
  // Draining comes first: afterwards it could swallow the very wake-up that we ask for.
  if (!connection_.Drain()) {
    state_ = State::kDraining;
    return true;
  }
  for (QueueView& view : views_) {
    view.AskForWakeUp();
    if (view.HasNews()) return true;
  }
  return false;
}

// ---- Connecting ----

int Reader::StepHandshake() {
  const ForkLock lock;
  int status = Handshake::kPending;
  if (!connection_.has_socket()) {
    status = connection_.OpenSocket(lock, &error_);
    if (status == NICD_OK) status = handshake_.Start(connection_.socket(), &error_);
  }
  if (status == Handshake::kPending) status = handshake_.Continue(connection_.socket(), &error_);
  if (status < 0) GiveUpConnection(lock);
  return status;
}

void Reader::GiveUpConnection(const ForkLock& lock) {
  handshake_.Cancel();
  connection_.CloseSocket(lock);
  retry_at_ = Now() + kRetryInterval;
}

void Reader::Reconnect() {
  if (!connection_.has_socket() && Now() < retry_at_) return;
  int status = renewal_ ? NICD_OK : StepHandshake();
  if (status == NICD_OK) {
    status = StepRenewal();
    if (status != Handshake::kPending) renewal_.reset();
    if (status < 0) GiveUpConnection(ForkLock());
  }
  switch (status) {
    case NICD_OK:
      state_ = State::kConnected;
      break;
    case NICD_E_UNKNOWN_FLOW:
      End(NICD_END_FLOW_REMOVED);
      break;
    case NICD_E_PERMISSION:  // A daemon that is starting may not have opened its socket to us yet.
      if (handshake_.refused()) End(NICD_END_REFUSED);
      break;
    case NICD_E_ARGUMENT:
    case NICD_E_NO_QUOTA:
    case NICD_E_PROTOCOL:
    case NICD_E_VERSION:
      End(NICD_END_REFUSED);
      break;
    default:
      break;
  }
}

void Reader::Adopt() {
  for (QueueView& view : views_) view.ReleaseLastGaps();  // No later packet will release them.
  {
    const ForkLock lock;
    Attachment::Reference fresh = handshake_.Finish();
    fresh->older = std::move(attachment_);
    attachment_ = std::move(fresh);
  }
  views_ = {attachment_->views.begin(), attachment_->views.end()};
  takes_all_of_one_view_ = views_.size() == 1 && attachment_->reply.on_demand == 0;
  next_view_ = 0;
  check_socket_at_ = Now(CLOCK_MONOTONIC_COARSE) + kSilenceBeforeCheck;
  state_ = State::kStreaming;
  DropUnheld();
}

// The socket stays open: closing it would tell the daemon that we hold no packets.
void Reader::End(uint32_t reason) {
  tally_.end_reason = reason;
  state_ = State::kEnded;
  if (!connection_.has_socket()) return;  // A handshake has failed, and has said why.
  connection_.Drain();
  const char* words = connection_.farewell();
  Fail(&error_, NICD_OK, "%s", *words != '\0' ? words : nicd_end_reason_name(reason));
}

// ---- Releasing ----

int Reader::Release(std::span<const nicd_entry> entries) {
  uint64_t queues = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if ((entries[i].flags & NICD_NOTICE) != 0) continue;
    QueueView* view = Holder(entries[i]);
    if (view == nullptr || view->IsMarked(entries[i].id)) [[unlikely]] {
      for (const nicd_entry& marked : entries.first(i)) {
        if ((marked.flags & NICD_NOTICE) == 0) Holder(marked)->Toggle(marked.id);
      }
      return NotHeld(i);
    }
    view->Toggle(entries[i].id);
    queues |= uint64_t{1} << view->queue();
  }
  for (Attachment* at = attachment_.get(); at != nullptr; at = at->older.get()) {
    for (QueueView& view : at->views) {
      if ((queues >> view.queue() & 1) != 0) view.Advance();
    }
  }
  if (attachment_->older) DropUnheld();
  return NICD_OK;
}

int Reader::OffsetOf(const nicd_entry& entry, uint64_t* offset) {
  const QueueView* view = Holder(entry);
  if (view == nullptr || view->IsMarked(entry.id)) return NotHeld(0);
  *offset = view->OffsetOf(entry.id);
  return NICD_OK;
}

int Reader::IndexesOf(std::span<const nicd_entry> entries, uint64_t* indexes) {
  for (size_t i = 0; i < entries.size(); ++i) {
    indexes[i] = NICD_NO_INDEX;
    if ((entries[i].flags & NICD_NOTICE) != 0) continue;
    QueueView* view = Holder(entries[i]);
    if (view == nullptr || view->IsMarked(entries[i].id)) return NotHeld(i);
    if (!view->has_indexes())
      return Fail(&error_, NICD_E_VERSION, "this nicd does not number its packets; upgrade it");
    indexes[i] = view->IndexOf(entries[i].id);
  }
  return NICD_OK;
}

QueueView* Reader::Holder(const nicd_entry& entry) const {
  for (const Attachment* at = attachment_.get(); at != nullptr; at = at->older.get()) {
    if (QueueView* view = at->ViewOf(entry)) return view;
  }
  return nullptr;
}

int Reader::NotHeld(size_t index) {
  return Fail(&error_, NICD_E_NOT_HELD,
              "entry %zu was released before, is listed twice or is another reader's", index);
}

void Reader::ReleaseEveryView() {
  for (Attachment* at = attachment_.get(); at != nullptr; at = at->older.get()) {
    for (QueueView& view : at->views) view.ReleaseAll();
  }
  DropUnheld();
}

void Reader::DropUnheld() {
  for (Attachment::Reference* link = &attachment_->older; *link;) {
    if (std::ranges::any_of((*link)->views, &QueueView::holds_any)) {
      link = &(*link)->older;
    } else {
      const ForkLock lock;
      *link = std::move((*link)->older);
    }
  }
}

}  // namespace nicd::lib
