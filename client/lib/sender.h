// A nicd_sender: its buffers, and its end of the submit and completion rings.
#pragma once

#include <nicd/send.h>

#include <span>
#include <utility>

#include "client/lib/buffer_circle.h"
#include "client/lib/connection.h"
#include "client/lib/fork.h"
#include "client/lib/heap.h"
#include "shm/attach.h"
#include "shm/region.h"
#include "shm/send_ring.h"

namespace nicd::lib {

class Sender {
 public:
  ~Sender();

  int Open(const char* interface, const nicd_send_options& options);

  uint8_t* Allocate(size_t bytes) {
    if (!circle_.Fits(bytes)) [[unlikely]]
      return AllocateSlowly(bytes);
    return memory_.buffers.data() + circle_.Cut(bytes);
  }
  int Send(std::span<const nicd_link> links);
  uint64_t Completed();
  int Outcome(uint64_t link);
  int Wait(uint32_t pending, int64_t timeout);
  int Flush(int64_t timeout);
  int Arm();
  nicd_sender_info Info();

  bool forked() const { return forked_; }
  int pollable() const { return reconnect_ ? connection_.pollable() : connection_.socket(); }
  nicd_error* error() { return &error_; }
  const nicd_error* error() const { return &error_; }

 private:
  enum class Phase : uint8_t { kApart, kAwaitingReply, kAwaitingOffer, kAwaitingStart, kSending };

  // What one handshake gives.
  struct Memory {
    shm::SendOffer offer;
    shm::Mapping completion;
    shm::Mapping submit;
    shm::Mapping buffers;
  };

  // In sender_connect.cc.
  int StepHandshake(nicd_error* error);
  int OnMessage(const shm::AttachReply& message, std::span<const shm::Fd> fds, nicd_error* error);
  int Map(std::span<const shm::Fd> fds, nicd_error* error);
  int Adopt(nicd_error* error);
  void Disconnect(const ForkLock& lock);
  void OnDaemonGone();
  void Reconnect();

  // Reconnects if need be, at a cost of one system call in each tick of the coarse clock.
  void Tend() {
    if (!reconnect_) return;
    const int64_t tick = Now(CLOCK_MONOTONIC_COARSE);
    if (std::exchange(last_tick_, tick) != tick) Reconnect();
  }
  int64_t NextRetry() const { return phase_ == Phase::kApart ? retry_at_ : kNever; }

  [[gnu::noinline]] uint8_t* AllocateSlowly(size_t bytes);
  bool Stage(std::span<const nicd_link> links);
  int CheckEach(std::span<const nicd_link> links);
  uint64_t Reap();
  void CountFailures(uint64_t completed);
  void FreeBuffers(uint64_t completed);
  void Submit();
  int AskForWakeUp();
  int Gone();

  shm::SubmitRing& submit() const {
    return *reinterpret_cast<shm::SubmitRing*>(memory_.submit.data());
  }
  const shm::CompletionRing& completion() const {
    return *reinterpret_cast<const shm::CompletionRing*>(memory_.completion.data());
  }
  uint64_t PlaceOf(uint64_t link) const {
    return (link - first_link_) & (memory_.offer.entries - 1);
  }
  shm::SendDescriptor& SlotOf(uint64_t link) const {
    return reinterpret_cast<shm::SendDescriptor*>(&submit() + 1)[PlaceOf(link)];
  }
  const uint8_t& OutcomeAt(uint64_t link) const {
    return memory_.completion.data()[sizeof(shm::CompletionRing) + PlaceOf(link)];
  }

  Memory memory_;
  uint64_t first_link_ = 0;  // Links keep their numbers, but each daemon's rings count from 0.
  uint64_t head_ = 0;
  uint64_t completed_ = 0;

  BufferCircle circle_;
  Array<uint64_t> marks_;  // By link, around the ring: the circle's mark when it was sent.

  uint64_t refused_ = 0;
  uint64_t uncertain_ = 0;
  uint64_t failures_reported_ = 0;
  uint64_t wake_ = 0;
  uint64_t doorbell_ = 0;
  uint32_t full_rings_ = 0;
  bool gone_ = false;
  bool forked_ = false;

  bool reconnect_ = false;
  bool refused_by_daemon_ = false;
  Phase phase_ = Phase::kApart;
  int64_t last_tick_ = 0;
  int64_t retry_at_ = 0;
  uint64_t resets_ = 0;
  uint64_t settled_ = 0;             // Links before this one were an earlier daemon's.
  Array<uint8_t> earlier_outcomes_;  // Theirs, by slot.
  Memory offered_;                   // During a handshake.
  sockaddr_un address_ = {};
  shm::Request request_;
  nicd_error refusal_ = {};  // Why the last attempt to reconnect failed.

  Connection connection_;
  ForkWatch fork_watch_;
  nicd_error error_ = {};
};

}  // namespace nicd::lib
