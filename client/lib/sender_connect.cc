// A sender's handshake, in steps that never block, and its return after a restart of the daemon.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/handshake.h"
#include "client/lib/sender.h"

namespace nicd::lib {
namespace {

using Access = shm::Mapping::Access;

constexpr int kPending = Handshake::kPending;
constexpr int64_t kRetryInterval = 50 * kMillisecond;

}  // namespace

Sender::~Sender() {
  const ForkLock lock;
  fork_watch_.Stop(lock);
  connection_.CloseAll();
  if (!forked_) return;
  for (Memory* memory : {&memory_, &offered_}) {
    for (shm::Mapping* mapping : {&memory->completion, &memory->submit, &memory->buffers})
      mapping->Abandon();
  }
}

int Sender::Open(const char* interface, const nicd_send_options& options) {
  if (interface == nullptr || *interface == '\0' || strlen(interface) > shm::kMaxNameBytes) {
    return Fail(&error_, NICD_E_ARGUMENT,
                "an interface's name has 1 to %zu bytes; see nicctl list-interfaces",
                shm::kMaxNameBytes);
  }
  if (FindDaemon(options.run_dir, &address_, &error_) != NICD_OK) return error_.code;
  {
    const ForkLock lock;
    const auto in_child = [](void* self) {
      static_cast<Sender*>(self)->forked_ = true;
      static_cast<Sender*>(self)->connection_.CloseAll();
    };
    if (!fork_watch_.Start(lock, in_child, this))
      return Fail(&error_, NICD_E_RESOURCES, "pthread_atfork: out of memory");
    if (connection_.Open(lock, &error_) != NICD_OK) return error_.code;
  }
  reconnect_ = (options.flags & NICD_SEND_RECONNECT) != 0;
  request_ = {.type = shm::MessageType::kSend,
              .quota_bytes = options.buffer_bytes,
              .ring_entries = options.ring_entries};
  memcpy(request_.name, interface, strlen(interface));

  const int64_t deadline = DeadlineAfter(TimeoutOrDefault(options.timeout_ns));
  int status = kPending;
  while ((status = StepHandshake(&error_)) == kPending) {
    if (Now() >= deadline) return FailUnanswered(&error_);
    connection_.Sleep(deadline, &error_);
  }
  return status;
}

int Sender::StepHandshake(nicd_error* error) {
  const ForkLock lock;
  int status = kPending;
  if (phase_ == Phase::kApart) {
    refused_by_daemon_ = false;
    status = connection_.OpenSocket(lock, error);
    if (status == NICD_OK) status = Connect(connection_.socket(), address_, error);
    if (status == NICD_OK) {
      // If a message cannot be sent, the next that is read tells why.
      static_cast<void>(shm::SendMessage(connection_.socket(), &request_, sizeof request_));
      phase_ = Phase::kAwaitingReply;
      status = kPending;
    }
  }
  while (status == kPending) {
    shm::AttachReply message;  // The longest.
    shm::Fd fds[3];
    const ssize_t size = shm::ReceiveMessage(connection_.socket(), &message, sizeof message, fds);
    if (size < 0 && errno == EAGAIN) return kPending;
    if (size < 0 && errno != ECONNRESET) status = FailCall(error, "receiving the sender's memory");
    if (size == 0) {
      status = Fail(error, NICD_E_NO_DAEMON,
                    "nicd closed its socket while opening a sender; see its log");
    }
    if (size > 0) status = OnMessage(message, fds, error);
  }
  if (status != NICD_OK) Disconnect(lock);
  return status;
}

int Sender::OnMessage(const shm::AttachReply& message, std::span<const shm::Fd> fds,
                      nicd_error* error) {
  if (message.type == shm::MessageType::kAttachReply && message.refusal != shm::Refusal::kNone) {
    refused_by_daemon_ = true;
    return Fail(error, StatusOf(message.refusal), "%.*s", int{sizeof message.message},
                message.message);
  }
  const bool is_offer = phase_ == Phase::kAwaitingOffer;
  if (message.type != (is_offer ? shm::MessageType::kSendOffer : shm::MessageType::kAttachReply))
    return Fail(error, NICD_E_PROTOCOL, "unexpected message; is that nicd's attach socket?");
  if (phase_ == Phase::kAwaitingStart) {
    request_.flow_id = message.flow_id;  // Later handshakes will accept only the same port.
    return Adopt(error);
  }
  phase_ = is_offer ? Phase::kAwaitingStart : Phase::kAwaitingOffer;
  if (!is_offer) return kPending;
  memcpy(static_cast<void*>(&offered_.offer), &message, sizeof offered_.offer);
  if (Map(fds, error) != NICD_OK) return error->code;
  const shm::Mapped mapped;
  static_cast<void>(shm::SendMessage(connection_.socket(), &mapped, sizeof mapped));
  return kPending;
}

int Sender::Map(std::span<const shm::Fd> fds, nicd_error* error) {
  const shm::SendOffer& offer = offered_.offer;
  const bool again = static_cast<bool>(memory_.buffers);
  if (!std::has_single_bit(offer.entries) || offer.entries > shm::kMaxSendEntries ||
      offer.buffer_bytes % BufferCircle::kAlignment != 0 ||
      (again && (offer.entries != memory_.offer.entries ||
                 offer.buffer_bytes != memory_.offer.buffer_bytes))) {
    return Fail(error, NICD_E_PROTOCOL, "the daemon offered impossible sizes");
  }
  offered_.completion =
      shm::Mapping::Of(fds[0].get(), shm::CompletionRingBytes(offer.entries), Access::kRead);
  if (offered_.completion) {
    offered_.submit =
        shm::Mapping::Of(fds[1].get(), shm::SubmitRingBytes(offer.entries), Access::kReadWrite);
  }
  if (offered_.submit)
    offered_.buffers = shm::Mapping::Of(fds[2].get(), offer.buffer_bytes, Access::kReadWrite);
  if (!offered_.buffers || !shm::SealRegion(fds[1].get()) || !shm::SealRegion(fds[2].get()) ||
      (!again && !marks_.Allocate(offer.entries)) ||
      (!again && reconnect_ && !earlier_outcomes_.Allocate(offer.entries))) {
    return FailCall(error, "mapping the sender's memory");
  }
  return NICD_OK;
}

// The program's pointers stay good: the new buffers take the old ones' contents and their place.
// What it has sent since the daemon went moves to the new ring.
int Sender::Adopt(nicd_error* error) {
  if (memory_.buffers) {
    const size_t bytes = memory_.buffers.size();
    memcpy(offered_.buffers.data(), memory_.buffers.data(), bytes);
    if (mremap(offered_.buffers.data(), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
               memory_.buffers.data()) == MAP_FAILED) {
      return FailCall(error, "moving the sender's buffers");
    }
    offered_.buffers.Abandon();
    std::swap(offered_.buffers, memory_.buffers);
    auto* const to =
        reinterpret_cast<shm::SendDescriptor*>(offered_.submit.data() + sizeof(shm::SubmitRing));
    for (uint64_t link = completed_; link < head_; ++link) to[link - completed_] = SlotOf(link);
    ++resets_;
  } else {
    circle_ = BufferCircle(offered_.offer.buffer_bytes);
  }
  std::swap(memory_, offered_);
  offered_ = {};
  first_link_ = completed_;
  doorbell_ = 0;
  phase_ = Phase::kSending;
  if (head_ != first_link_) Submit();
  return NICD_OK;
}

void Sender::Disconnect(const ForkLock& lock) {
  connection_.CloseSocket(lock);
  offered_ = {};
  phase_ = Phase::kApart;
  retry_at_ = Now() + kRetryInterval;
}

// The daemon closes its socket only once the card has stopped reading, so the buffers are free.
void Sender::OnDaemonGone() {
  const uint64_t wrap = memory_.offer.entries - 1;
  Reap();
  for (uint64_t link = head_ - std::min(head_ - first_link_, wrap + 1); link < head_; ++link)
    earlier_outcomes_[link & wrap] =
        link < completed_ ? OutcomeAt(link) : uint8_t{NICD_SEND_UNCERTAIN};
  FreeBuffers(head_);
  uncertain_ += head_ - completed_;
  settled_ = completed_ = head_;
  const ForkLock lock;
  Disconnect(lock);
  retry_at_ = 0;
}

void Sender::Reconnect() {
  if (phase_ == Phase::kSending && !connection_.Drain()) OnDaemonGone();
  if (phase_ == Phase::kSending || gone_ || (phase_ == Phase::kApart && Now() < retry_at_)) return;
  switch (StepHandshake(&refusal_)) {
    case NICD_E_PERMISSION:  // A daemon that is starting may not have opened its socket to us yet.
      gone_ = refused_by_daemon_;
      break;
    case NICD_E_UNKNOWN_FLOW:
    case NICD_E_ARGUMENT:
    case NICD_E_PROTOCOL:
    case NICD_E_VERSION:
      gone_ = true;
      break;
    default:
      break;
  }
}

}  // namespace nicd::lib
