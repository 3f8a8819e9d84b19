#include "client/lib/handshake.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "client/lib/error.h"

namespace nicd::lib {
namespace {

// Absolute where that fits, so that reattaching survives a chdir.
bool AttachAddress(const char* run_dir, sockaddr_un* address) {
  char here[sizeof address->sun_path];
  char absolute[2 * sizeof here];
  if (run_dir[0] != '/' && getcwd(here, sizeof here) != nullptr &&
      snprintf(absolute, sizeof absolute, "%s/%s", here, run_dir) > 0 &&
      shm::SocketAddress(absolute, shm::kAttachSocket, address)) {
    return true;
  }
  return shm::SocketAddress(run_dir, shm::kAttachSocket, address);
}

template <typename Message>
Message As(const unsigned char* bytes) {
  Message message;
  memcpy(&message, bytes, sizeof message);
  return message;
}

}  // namespace

int StatusOf(shm::Refusal refusal) {
  switch (refusal) {
    case shm::Refusal::kVersion:
      return NICD_E_VERSION;
    case shm::Refusal::kUnknownFlow:
      return NICD_E_UNKNOWN_FLOW;
    case shm::Refusal::kPermission:
      return NICD_E_PERMISSION;
    case shm::Refusal::kNoQuota:
      return NICD_E_NO_QUOTA;
    case shm::Refusal::kBadArgument:
      return NICD_E_ARGUMENT;
    case shm::Refusal::kLimit:
      return NICD_E_LIMIT;
    case shm::Refusal::kResources:
      return NICD_E_RESOURCES;
    case shm::Refusal::kDown:
      return NICD_E_DOWN;
    default:
      return NICD_E_PROTOCOL;
  }
}

int FindDaemon(const char* given, sockaddr_un* address, nicd_error* error) {
  const bool own_dir = given != nullptr && *given != '\0';
  const char* run_dir = own_dir ? given : shm::RunDir();
  if (!AttachAddress(run_dir, address)) {
    return Fail(error, NICD_E_ARGUMENT,
                "the run directory is too long for a socket's path of %zu bytes: %s",
                sizeof address->sun_path - 1, run_dir);
  }
  return NICD_OK;
}

int Connect(int socket, const sockaddr_un& address, nicd_error* error) {
  if (connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return NICD_OK;
  }
  switch (errno) {
    case EAGAIN:
      return Fail(error, NICD_E_TIMEOUT, "nicd is not accepting connections at %s",
                  address.sun_path);
    case EACCES:
    case EPERM:
      return Fail(error, NICD_E_PERMISSION,
                  "cannot connect to %s: %m; check the modes of the socket and its directories",
                  address.sun_path);
    default:
      return Fail(error, NICD_E_NO_DAEMON,
                  "nicd is not running at %s (%m); start it, or set NICD_RUN_DIR",
                  address.sun_path);
  }
}

int SendToDaemon(int socket, const void* message, size_t bytes, nicd_error* error,
                 std::span<const int> fds) {
  if (shm::SendMessage(socket, message, bytes, fds) || errno == EPIPE || errno == ECONNRESET)
    return NICD_OK;
  return errno == EAGAIN ? FailUnanswered(error) : FailCall(error, "sending to nicd");
}

int Handshake::Configure(const char* flow, const nicd_options& options, nicd_error* error) {
  if (flow == nullptr || *flow == '\0' || strlen(flow) > shm::kMaxNameBytes) {
    return Fail(error, NICD_E_ARGUMENT, "a flow's name has 1 to %zu bytes; see nicctl list-flows",
                shm::kMaxNameBytes);
  }
  const bool one_queue = (options.flags & NICD_ONE_QUEUE) != 0;
  if (!one_queue && options.queue != 0) {
    return Fail(error, NICD_E_ARGUMENT, "to read queue %u alone, also set NICD_ONE_QUEUE",
                options.queue);
  }
  if (options.queue >= shm::kMaxQueues) {
    return Fail(error, NICD_E_ARGUMENT,
                "there is no queue %u: a flow has at most %u, counted from 0", options.queue,
                shm::kMaxQueues);
  }
  if (options.ring_entries > shm::kMaxRingEntries) {
    return Fail(error, NICD_E_ARGUMENT, "a ring has at most %u entries, not %u",
                shm::kMaxRingEntries, options.ring_entries);
  }
  const bool named = options.name != nullptr && *options.name != '\0';
  if (named && !shm::IsLabel(options.name)) {
    return Fail(error, NICD_E_ARGUMENT,
                "a reader's name has up to %zu printable ASCII characters, and no space at either "
                "end; choose another",
                shm::kMaxNameBytes);
  }
  if ((options.flags & NICD_RESUME) != 0) {
    if (!named)
      return Fail(error, NICD_E_ARGUMENT, "only a reader with a name can resume; give it one");
    request_.flags = shm::kResume;
  }
  if (named) memcpy(request_.label, options.name, strlen(options.name));
  if (FindDaemon(options.run_dir, &address_, error) != NICD_OK) return error->code;
  memcpy(request_.name, flow, strlen(flow));
  request_.queue = one_queue ? static_cast<int32_t>(options.queue) : shm::kAllQueues;
  request_.quota_bytes = options.quota_bytes;
  request_.ring_entries = options.ring_entries;
  return NICD_OK;
}

int Handshake::Bring(const nicd_dmabuf& dmabuf, nicd_error* error) {
  if (dmabuf.size < sizeof dmabuf) {
    return Fail(error, NICD_E_ARGUMENT, "pass a nicd_dmabuf, and set its size to its sizeof");
  }
  dmabuf_.Reset(fcntl(dmabuf.fd, F_DUPFD_CLOEXEC, 0));
  if (!dmabuf_) {
    if (errno != EBADF) return FailCall(error, "duplicating the dma-buf");
    return Fail(error, NICD_E_ARGUMENT, "the dma-buf's descriptor, %d, is not open", dmabuf.fd);
  }
  request_.type = shm::MessageType::kReadInto;
  device_memory_ = {.offset = dmabuf.offset, .bytes = dmabuf.bytes};
  device_base_ = reinterpret_cast<uintptr_t>(dmabuf.base);
  return NICD_OK;
}

int Handshake::Start(int socket, nicd_error* error) {
  refused_ = false;
  if (Connect(socket, address_, error) != NICD_OK) return error->code;
  const int status = Send(socket, &request_, sizeof request_, error);
  if (status != kPending || !dmabuf_) return status;
  const int fds[] = {dmabuf_.get()};
  return Send(socket, &device_memory_, sizeof device_memory_, error, fds);
}

int Handshake::Continue(int socket, nicd_error* error) {
  int status = kPending;
  while (status == kPending) {
    unsigned char bytes[std::max(sizeof(shm::AttachReply), sizeof(shm::QueueOffer))];
    shm::Fd fds[shm::kMaxMessageFds];
    const ssize_t size = shm::ReceiveMessage(socket, bytes, sizeof bytes, fds);
    if (size < 0) {
      if (errno == EAGAIN) return kPending;
      // A daemon that closed without reading our request may still have left a reply.
      if (errno == ECONNRESET) continue;
      return FailCall(error, "receiving the flow's memory");
    }
    if (size == 0) {
      return Fail(error, NICD_E_NO_DAEMON, "nicd closed %s while attaching; see its log", path());
    }
    switch (As<shm::MessageType>(bytes)) {
      case shm::MessageType::kAttachReply:
        status = OnReply(As<shm::AttachReply>(bytes), error);
        break;
      case shm::MessageType::kQueueOffer:
        status = OnQueueOffer(socket, As<shm::QueueOffer>(bytes), fds, error);
        break;
      default:
        status = Unexpected(error);
    }
  }
  return status;
}

Attachment::Reference Handshake::Finish() {
  request_.flow_id = attachment_->reply.flow_id;
  return std::move(attachment_);
}

int Handshake::OnReply(const shm::AttachReply& reply, nicd_error* error) {
  if (reply.refusal != shm::Refusal::kNone) {
    refused_ = true;
    const int status = StatusOf(reply.refusal);
    if (reply.message[0] == '\0')
      return Fail(error, status, "%s: %s", flow(), nicd_strerror(status));
    return Fail(error, status, "%.*s", int{sizeof reply.message}, reply.message);
  }
  if (attachment_) {
    attachment_->reply.resumed = reply.resumed;
    return queues_missing_ == 0 ? NICD_OK : Unexpected(error);
  }

  if (reply.version < shm::kOldestVersion || reply.version > shm::kNewestVersion) {
    refused_ = true;
    return Fail(error, NICD_E_VERSION,
                "nicd speaks protocol version %u and this library %u to %u; upgrade the older",
                reply.version, shm::kOldestVersion, shm::kNewestVersion);
  }
  // After a RESET the reader knows that it has lost packets, and so any daemon will do.
  if (request_.flags != 0 && request_.flow_id == 0 && reply.version < shm::kSpanVersion) {
    refused_ = true;
    return Fail(error, NICD_E_VERSION, "this nicd keeps no reader's place; upgrade it to resume");
  }
  const uint32_t views = request_.queue == shm::kAllQueues ? reply.flow_queues : 1;
  if (reply.lanes != views || views == 0 || views > shm::kMaxQueues ||
      (request_.flow_id != 0 && reply.flow_id != request_.flow_id)) {
    return Unexpected(error);
  }
  attachment_.reset(New<Attachment>());
  if (!attachment_ || !attachment_->views.Allocate(views)) return FailCall(error, "malloc");
  attachment_->reply = reply;
  queues_missing_ = views;
  return kPending;
}

int Handshake::OnQueueOffer(int socket, const shm::QueueOffer& view, std::span<const shm::Fd> fds,
                            nicd_error* error) {
  const uint32_t index = view.queue - std::max(request_.queue, 0);
  if (!attachment_ || index >= attachment_->views.size() || attachment_->views[index].is_open()) {
    return Unexpected(error);
  }
  if (attachment_->views[index].Open(view, attachment_->reply.version, fds, error) != NICD_OK)
    return error->code;
  if (request_.label[0] != '\0') attachment_->views[index].HoldLastGaps();
  for (QueueView::Region& region : attachment_->views[index].regions()) {
    if (dmabuf_ && region.memory == NICD_MEMORY_DEVICE)
      region.base = device_base_ + view.queue * region.bytes;
  }
  if (--queues_missing_ != 0) return kPending;
  const shm::Mapped mapped;
  return Send(socket, &mapped, sizeof mapped, error);
}

int Handshake::Send(int socket, const void* message, size_t bytes, nicd_error* error,
                    std::span<const int> fds) {
  return SendToDaemon(socket, message, bytes, error, fds) == NICD_OK ? kPending : error->code;
}

int Handshake::Unexpected(nicd_error* error) const {
  return Fail(error, NICD_E_PROTOCOL, "unexpected message from %s; is that nicd's attach socket?",
              path());
}

}  // namespace nicd::lib
