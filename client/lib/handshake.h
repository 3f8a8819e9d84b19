// The client's side of the attach protocol, in steps that never block.
#pragma once

#include <nicd/nicd.h>
#include <sys/un.h>

#include <cstdint>

#include "client/lib/attachment.h"
#include "client/lib/clock.h"
#include "shm/attach.h"

namespace nicd::lib {

// Shared with senders. `given` is a run directory, or null or empty for the default.
int FindDaemon(const char* given, sockaddr_un* address, nicd_error* error);
int Connect(int socket, const sockaddr_un& address, nicd_error* error);
// Succeeds if the daemon has closed its end, because the next read then tells why.
int SendToDaemon(int socket, const void* message, size_t bytes, nicd_error* error,
                 std::span<const int> fds = {});
int StatusOf(shm::Refusal refusal);

// How long to wait for the daemon's answer, given the `timeout_ns` of a caller's options.
inline int64_t TimeoutOrDefault(int64_t given) { return given == 0 ? 5 * kSecond : given; }

class Handshake {
 public:
  static constexpr int kPending = 1;

  // Checks the caller's arguments and keeps them for every later Start.
  int Configure(const char* flow, const nicd_options& options, nicd_error* error);

  // After Configure: every Start passes this memory too.
  int Bring(const nicd_dmabuf& dmabuf, nicd_error* error);
  bool has_dmabuf() const { return static_cast<bool>(dmabuf_); }
  void DropDmaBuf() { dmabuf_.Reset(); }

  // Connects and sends the request. NICD_E_TIMEOUT if the daemon's backlog is full.
  int Start(int socket, nicd_error* error);

  // Handles the messages that have come. kPending: call again when the socket is readable.
  int Continue(int socket, nicd_error* error);

  // After NICD_OK. Later handshakes will accept only the same flow.
  Attachment::Reference Finish();
  void Cancel() { attachment_.reset(); }

  // Whether the last failure was the daemon's word, rather than a failure to reach it.
  bool refused() const { return refused_; }
  const shm::AttachReply& reply() const { return attachment_->reply; }  // Until Finish.
  const char* flow() const { return request_.name; }
  const char* path() const { return address_.sun_path; }

 private:
  int OnReply(const shm::AttachReply& reply, nicd_error* error);
  int OnQueueOffer(int socket, const shm::QueueOffer& view, std::span<const shm::Fd> fds,
                   nicd_error* error);
  int Send(int socket, const void* message, size_t bytes, nicd_error* error,
           std::span<const int> fds = {});
  int Unexpected(nicd_error* error) const;

  sockaddr_un address_ = {};
  shm::Request request_;
  shm::Fd dmabuf_;
  shm::DeviceMemory device_memory_;
  uintptr_t device_base_ = 0;
  Attachment::Reference attachment_;  // Null until the first reply.
  uint32_t queues_missing_ = 0;
  bool refused_ = false;
};

}  // namespace nicd::lib
