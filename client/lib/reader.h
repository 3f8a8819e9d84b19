// A nicd_reader: one stream of entries over a flow's queues, and across restarts of the daemon.
#pragma once

#include <nicd/nicd.h>

#include <cstdint>
#include <optional>
#include <span>

#include "client/lib/attachment.h"
#include "client/lib/connection.h"
#include "client/lib/fork.h"
#include "client/lib/handshake.h"
#include "client/lib/queue_view.h"
#include "client/lib/subscriptions.h"

namespace nicd::lib {

class Reader {
 public:
  // kStreaming -> kDraining -> kConnecting -> kConnected -> kStreaming, until kEnded.
  enum class State : uint8_t {
    kStreaming,
    kDraining,    // The daemon has gone, and its rings are not yet empty.
    kConnecting,  // In a handshake if there is a socket, and otherwise waiting for retry_at_.
    kConnected,   // The next receive gives RESET.
    kEnded,
    kForked,
  };

  ~Reader();

  int Attach(const char* flow, const nicd_options& options, const nicd_dmabuf* dmabuf);

  // It calls other functions only last, so that a lone packet and an empty poll need no stack
  // frame.
  [[gnu::always_inline]] int Receive(nicd_entry* entries, size_t capacity) {
    if (state_ != State::kStreaming || !takes_all_of_one_view_)
      return ReceiveInTurn(entries, capacity);
    const uint64_t waiting = views_[0].Waiting(capacity);
    if (waiting == 0) return NothingCame(entries, capacity);
    if (waiting == 1 && views_[0].TakeLone(entries, tally_)) return 1;
    return ReceiveWaiting(entries, capacity);
  }
  int Spin(nicd_entry* entries, size_t capacity, int64_t timeout);
  int Wait(nicd_entry* entries, size_t capacity, int64_t timeout);
  int Arm();

  void ReleaseAll() {
    if (views_.size() != 1 || attachment_->older) return ReleaseEveryView();
    views_[0].ReleaseAll();
  }
  int Release(std::span<const nicd_entry> entries);
  int OffsetOf(const nicd_entry& entry, uint64_t* offset);
  int IndexesOf(std::span<const nicd_entry> entries, uint64_t* indexes);

  // reader_questions.cc
  int Skip(uint64_t* skipped);
  int AddCounters(uint32_t queue, nicd_counters& sums);

  // reader_subscriptions.cc
  int Subscribe(const char* matches);
  int Unsubscribe(const char* matches);

  State state() const { return state_; }
  int pollable() const { return connection_.pollable(); }
  Attachment& attachment() const { return *attachment_; }
  const nicd_totals& totals() const { return tally_.totals; }
  nicd_error* error() { return &error_; }
  const nicd_error* error() const { return &error_; }

 private:
  struct Renewal {
    uint32_t first_serial;  // That of the request before the first.
    size_t sent;
  };

  // From TakeSubscribed, which has given up its turn with packets still waiting.
  static constexpr size_t kNoneWanted = SIZE_MAX;

  int NothingCame(nicd_entry* entries, size_t capacity) {
    if (tally_.queues_ended != views_.size() && --polls_to_clock_ > 0) [[likely]]
      return 0;
    return ReceiveSlowly(entries, capacity);
  }
  [[gnu::noinline]] int ReceiveWaiting(nicd_entry* entries, size_t capacity);
  [[gnu::noinline]] int ReceiveInTurn(nicd_entry* entries, size_t capacity);
  int Gather(nicd_entry* entries, size_t capacity);
  [[gnu::cold]] int TooShort(size_t capacity);

  [[gnu::noinline]] int ReceiveSlowly(nicd_entry* entries, size_t capacity);
  bool TimeToCheckSocket();
  bool ReadyOrArmed();
  int64_t NextRetry() const { return connection_.has_socket() ? kNever : retry_at_; }

  size_t TakeSubscribed(QueueView& view, nicd_entry* entries, size_t capacity);
  int AskFor(const shm::Subscribe& request);

  int StepHandshake();
  int StepRenewal();
  void GiveUpConnection(const ForkLock& lock);
  void Reconnect();
  void Adopt();
  void End(uint32_t reason);

  QueueView* Holder(const nicd_entry& entry) const;
  int NotHeld(size_t index);
  int Ask(shm::MessageType type, const QueueView& view);
  void ReleaseEveryView();
  void DropUnheld();

  State state_ = State::kConnecting;
  bool reconnect_ = true;
  bool takes_all_of_one_view_ = false;
  int32_t polls_to_clock_ = 1;
  std::span<QueueView> views_;  // Of attachment_.
  size_t next_view_ = 0;
  Attachment::Reference attachment_;
  Tally tally_;

  // On the coarse clock.
  int64_t last_tick_ = 0;
  int64_t check_socket_at_ = 0;
  uint64_t delivered_at_last_tick_ = 0;
  int32_t polls_per_clock_ = 1;

  int64_t retry_at_ = 0;
  int64_t timeout_ = 0;  // For the daemon's answers.
  int64_t hang_up_timeout_ = 0;
  Connection connection_;
  Handshake handshake_;
  Subscriptions subscriptions_;
  std::optional<Renewal> renewal_;
  ForkWatch fork_watch_;
  nicd_error error_ = {};
};

}  // namespace nicd::lib
