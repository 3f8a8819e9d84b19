// A socket's receive queue, for datagrams that were found while it was not being read. It lies in
// shared memory, since a forked child has the same socket as its parent.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

#include "client/udp/wire/datagram.h"
#include "shm/fd.h"

namespace nicd::udp {

class Inbox {
 public:
  static constexpr size_t kBytes = 16 << 20;

  // A packet's place in its flow, which is the same for every reader.
  struct Place {
    uint64_t flow_id;
    uint64_t epoch;
    uint64_t index;
    uint32_t queue;
    Address destination;  // One process may have joined a group that another has not.
  };

  // Null, with errno, on failure.
  static std::unique_ptr<Inbox> Create();
  ~Inbox();

  // --- Without the lock.

  bool empty() const { return state_.used.load(std::memory_order_acquire) == 0; }
  bool crowded() const { return state_.used.load(std::memory_order_relaxed) > kBytes / 2; }
  uint64_t arrivals() const { return state_.arrivals.load(std::memory_order_acquire); }
  uint32_t drops() const { return state_.drops.load(std::memory_order_relaxed); }
  void CountDrops(uint64_t count) { state_.drops.fetch_add(count, std::memory_order_relaxed); }
  // Readable when a datagram comes between BeginWait and EndWait, or after Nudge.
  int fd() const { return event_.get(); }

  // --- With it.

  void lock();
  void unlock();

  // Each process that has the socket finds every datagram. This is true for the first, which then
  // counts as many of `lost` as nobody else has delivered.
  bool Claim(const Place& place, uint64_t lost);

  // One that does not fit is a drop.
  void Push(const Envelope& envelope, const uint8_t* payload);
  // Its payload follows it. Only if there is one.
  const Envelope& front();
  void Pop();

  // Returns whether it has taken a wake-up that another sleeper may yet need. EndWait passes that
  // on.
  bool BeginWait();
  void EndWait(bool took_wake_up);
  void Nudge();

 private:
  static constexpr size_t kMostPlaces = 1024;

  struct State {
    pthread_mutex_t mutex;
    std::atomic<size_t> used;
    std::atomic<uint64_t> arrivals;
    std::atomic<uint32_t> drops;
    uint32_t sleepers;
    bool signalled;
    size_t head;
    size_t tail;
    size_t end;               // Of the records, while the tail has gone round.
    Place next[kMostPlaces];  // To be claimed, for each destination on each queue of each flow.
    alignas(Envelope) uint8_t records[kBytes];
  };

  Inbox(State& state, shm::Fd event) : state_(state), event_(std::move(event)) {}

  State& state_;
  const shm::Fd event_;
};

}  // namespace nicd::udp
