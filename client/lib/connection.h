// A reader's descriptors: the socket of the moment, behind one pollable descriptor that lasts.
#pragma once

#include <nicd/nicd.h>

#include <cstdint>

#include "client/lib/clock.h"
#include "client/lib/fork.h"
#include "shm/attach.h"
#include "shm/fd.h"
#include "shm/subscribe.h"

namespace nicd::lib {

class Connection {
 public:
  int Open(const ForkLock&, nicd_error* error);
  int OpenSocket(const ForkLock&, nicd_error* error);
  void CloseSocket(const ForkLock&);
  // Leaves the epoll set alone, since a forked child shares it with its parent.
  void CloseAll();

  int pollable() const { return epoll_.get(); }
  int socket() const { return socket_.get(); }
  bool has_socket() const { return static_cast<bool>(socket_); }

  // Discards wake-ups. False if the daemon has closed its end.
  bool Drain();

  // Sends a question, and waits for its answer.
  int Ask(shm::MessageType type, uint32_t queue, int64_t deadline, nicd_error* error);
  const shm::Answer& answer() const { return answer_; }

  int Ask(const shm::Subscribe& request, int64_t deadline, nicd_error* error);
  // For several at once: the serial after which theirs count up.
  uint32_t BeginRequests();
  int Send(shm::Subscribe request, nicd_error* error);
  // The latest answer since then, or the first refusal.
  const shm::Subscribed& subscribed() const { return subscribed_; }

  // What the daemon said among those, if anything, of why it is letting us go.
  const char* farewell() const { return farewell_.message; }

  // Tells the daemon that we are leaving, and waits for it to close its end.
  void HangUp(int64_t deadline);

  // Makes pollable() readable from `time` on, in place of any earlier alarm.
  int SetAlarm(int64_t time, nicd_error* error);

  // Until the socket, if there is one, is readable, or else until `deadline`.
  int Sleep(int64_t deadline, nicd_error* error);

 private:
  bool Watch(const shm::Fd& fd);
  int AwaitAnswer(const uint32_t& serial, int64_t deadline, nicd_error* error);

  shm::Fd epoll_;
  shm::Fd timer_;
  shm::Fd socket_;
  int64_t alarm_ = kNever;
  shm::AttachReply farewell_;
  uint32_t questions_ = 0;
  shm::Answer answer_;  // The latest.
  shm::Subscribed subscribed_;
};

}  // namespace nicd::lib
