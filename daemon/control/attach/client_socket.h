// A socket whose peer may be hostile.
//
// A peer can send a descriptor whose last close blocks, such as a lingering TCP socket. The kernel
// does that close inside our recvmsg or close, so both run under a timer whose signal ends the
// wait.
#pragma once

#include <string_view>

#include "shm/attach.h"
#include "shm/fd.h"

namespace nicd {

class ClientSocket {
 public:
  explicit ClientSocket(int fd) : fd_(fd) {}
  ClientSocket(ClientSocket&&) = default;
  ~ClientSocket();

  int get() const { return fd_.get(); }

  // As shm::ReceiveMessage. Descriptors beyond `fds` are discarded.
  ssize_t Receive(void* message, size_t bytes, std::span<shm::Fd> fds = {}) const;

  // Tells the client why not. Whether it hears is its own affair.
  void Refuse(shm::Refusal refusal, std::string_view message) const;

 private:
  shm::Fd fd_;
};

}  // namespace nicd
