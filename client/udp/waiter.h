// One thread's wait for input on some taken sockets, beside descriptors of the kernel's.
#pragma once

#include <poll.h>

#include <csignal>

#include "client/udp/process.h"

namespace nicd::udp {

class Waiter {
 public:
  Waiter() = default;
  Waiter(const Waiter&) = delete;
  ~Waiter();

  // --- Under the process's lock.

  std::vector<std::shared_ptr<Socket>> sockets;

  // Pumps the sockets' feeds, until each has a datagram and `is_ready`, or nothing more is waiting.
  void Gather(const std::function<bool()>& is_ready);
  // The caller must look at the inboxes once more after this, and before it sleeps.
  void Arm();

  // --- Without it.

  // As ppoll, but it may return 0 early: when there may be a datagram.
  int Sleep(std::span<pollfd> fds, preload::Nanos timeout, const sigset_t* signals);

  // Before waiting in any other way.
  void ReleaseSignals();

  // Lets go of the sockets, under the lock. The destructor does it otherwise, and takes the lock.
  void Clear();

 private:
  std::vector<std::shared_ptr<Feed>> Feeds() const;

  void HoldSignals();

  bool has_slept_ = false;
  std::optional<sigset_t> own_signals_;  // While all are blocked.
  bool took_wake_up_ = false;
  bool armed_ = false;
  bool has_news_ = false;
  std::vector<std::shared_ptr<Feed>> feeds_;
  std::vector<pollfd> fds_;
};

// While nicd has datagrams, a call that polls asks the kernel about the other descriptors only now
// and then, or while they keep having events.
bool IsTimeToLook();
void NoteLook(bool found);

}  // namespace nicd::udp
