#include "client/lib/sender.h"

#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/handshake.h"

namespace nicd::lib {
namespace {

using Access = shm::Mapping::Access;

constexpr int64_t kDefaultOpenTimeout = 5 * kSecond;
constexpr uint64_t kBufferAlignment = 64;
// A sender that spins on a full ring looks this rarely whether the daemon has gone.
constexpr uint32_t kFullRingsPerCheck = 1 << 16;

static_assert(uint32_t{NICD_SEND_MORE} == shm::kSendMore &&
              uint32_t{NICD_SEND_IP_CHECKSUM} == shm::kSendIpChecksum &&
              uint32_t{NICD_SEND_L4_CHECKSUM} == shm::kSendL4Checksum);
static_assert(NICD_SEND_REFUSED == static_cast<int>(shm::SendOutcome::kRefused) &&
              NICD_SEND_UNCERTAIN == static_cast<int>(shm::SendOutcome::kUncertain));

}  // namespace

Sender::~Sender() {
  const ForkLock lock;
  fork_watch_.Stop(lock);
  connection_.CloseAll();
  if (!forked_) return;
  for (shm::Mapping* mapping : {&completion_, &submit_, &buffers_}) mapping->Abandon();
}

int Sender::Open(const char* interface, const nicd_send_options& options) {
  if (interface == nullptr || *interface == '\0' || strlen(interface) > shm::kMaxNameBytes) {
    return Fail(&error_, NICD_E_ARGUMENT,
                "an interface's name has 1 to %zu bytes; see nicctl list-interfaces",
                shm::kMaxNameBytes);
  }
  sockaddr_un address;
  if (FindDaemon(options.run_dir, &address, &error_) != NICD_OK) return error_.code;
  {
    const ForkLock lock;
    const auto in_child = [](void* self) {
      static_cast<Sender*>(self)->forked_ = true;
      static_cast<Sender*>(self)->connection_.CloseAll();
    };
    if (!fork_watch_.Start(lock, in_child, this))
      return Fail(&error_, NICD_E_RESOURCES, "pthread_atfork: out of memory");
    if (connection_.Open(lock, &error_) != NICD_OK ||
        connection_.OpenSocket(lock, &error_) != NICD_OK)
      return error_.code;
  }
  if (Connect(connection_.socket(), address, &error_) != NICD_OK) return error_.code;

  // If a message cannot be sent, the next that is read tells why.
  const int64_t deadline =
      DeadlineAfter(options.timeout_ns == 0 ? kDefaultOpenTimeout : options.timeout_ns);
  shm::Request request = {.type = shm::MessageType::kSend,
                          .quota_bytes = options.buffer_bytes,
                          .ring_entries = options.ring_entries};
  memcpy(request.name, interface, strlen(interface));
  static_cast<void>(shm::SendMessage(connection_.socket(), &request, sizeof request));
  shm::Fd fds[3];
  if (Expect(shm::MessageType::kVerdict, nullptr, 0, {}, deadline) != NICD_OK ||
      Expect(shm::MessageType::kSendOffer, &offer_, sizeof offer_, fds, deadline) != NICD_OK ||
      Map(fds) != NICD_OK) {
    return error_.code;
  }
  const shm::Mapped mapped;
  static_cast<void>(shm::SendMessage(connection_.socket(), &mapped, sizeof mapped));
  return Expect(shm::MessageType::kVerdict, nullptr, 0, {}, deadline);
}

int Sender::Expect(shm::MessageType type, void* message, size_t bytes, std::span<shm::Fd> fds,
                   int64_t deadline) {
  shm::Verdict verdict;  // The longest message.
  ssize_t size;
  while ((size = shm::ReceiveMessage(connection_.socket(), &verdict, sizeof verdict, fds)) < 0) {
    if (errno != EAGAIN && errno != ECONNRESET)
      return FailCall(&error_, "receiving the sender's memory");
    if (Now() >= deadline)
      return Fail(&error_, NICD_E_TIMEOUT,
                  "nicd did not answer in time; is it stopped or overloaded?");
    connection_.Sleep(deadline, &error_);
  }
  if (size == 0)
    return Fail(&error_, NICD_E_NO_DAEMON,
                "nicd closed its socket while opening a sender; see its log");
  if (verdict.type == shm::MessageType::kVerdict && verdict.refusal != shm::Refusal::kNone) {
    return Fail(&error_, StatusOf(verdict.refusal), "%.*s", int{sizeof verdict.message},
                verdict.message);
  }
  if (verdict.type != type)
    return Fail(&error_, NICD_E_PROTOCOL, "unexpected message; is that nicd's attach socket?");
  if (bytes > 0) memcpy(message, &verdict, bytes);
  return NICD_OK;
}

int Sender::Map(std::span<const shm::Fd> fds) {
  if (!std::has_single_bit(offer_.entries) || offer_.entries > shm::kMaxSendEntries ||
      offer_.buffer_bytes % kBufferAlignment != 0) {
    return Fail(&error_, NICD_E_PROTOCOL, "the daemon offered impossible sizes");
  }
  completion_ =
      shm::Mapping::Of(fds[0].get(), shm::CompletionRingBytes(offer_.entries), Access::kRead);
  if (completion_)
    submit_ =
        shm::Mapping::Of(fds[1].get(), shm::SubmitRingBytes(offer_.entries), Access::kReadWrite);
  if (submit_) buffers_ = shm::Mapping::Of(fds[2].get(), offer_.buffer_bytes, Access::kReadWrite);
  if (!buffers_ || !shm::SealRegion(fds[1].get()) || !shm::SealRegion(fds[2].get()) ||
      !frees_.Allocate(offer_.entries)) {
    return FailCall(&error_, "mapping the sender's memory");
  }
  return NICD_OK;
}

uint64_t Sender::Reap() {
  // Acquire: the outcomes are there, and the card has finished with the buffers.
  const uint64_t completed = completion().completed.load(std::memory_order_acquire);
  if (completed == completed_) return completed;
  for (uint64_t link = completed_; link < completed; ++link) {
    if (const uint8_t outcome = OutcomeAt(link); outcome != NICD_SENT) [[unlikely]]
      ++(outcome == NICD_SEND_REFUSED ? refused_ : uncertain_);
  }
  freed_ = std::max(freed_, frees_[(completed - 1) & (offer_.entries - 1)]);
  return completed_ = completed;
}

uint8_t* Sender::Allocate(size_t bytes) {
  const uint64_t size = offer_.buffer_bytes;
  if (bytes - 1 >= size) return nullptr;
  const uint64_t wanted = (bytes + kBufferAlignment - 1) & ~(kBufferAlignment - 1);
  const uint64_t skipped =
      next_offset_ + wanted > size ? size - next_offset_ : 0;  // A buffer is in one piece.
  if (allocated_ + skipped + wanted - freed_ > size) {
    Reap();
    if (freed_ == allocated_) sent_ = freed_ += skipped;
    if (allocated_ + skipped + wanted - freed_ > size) return nullptr;
  }
  if (next_offset_ + wanted > size) next_offset_ = 0;
  allocated_ += skipped + wanted;
  return buffers_.data() + std::exchange(next_offset_, next_offset_ + wanted);
}

int Sender::Send(std::span<const nicd_link> links) {
  if (gone_) return Gone();
  if (head_ + links.size() - completed_ > offer_.entries) Reap();
  size_t count = std::min<uint64_t>(links.size(), offer_.entries - (head_ - completed_));
  const bool all_fit = count == links.size();
  while (!all_fit && count > 0 && (links[count - 1].flags & NICD_SEND_MORE) != 0) --count;
  if (count == 0 && head_ != completed_)
    return ++full_rings_ % kFullRingsPerCheck == 0 && !connection_.Drain() ? Gone() : 0;
  if (count == 0 && all_fit) return 0;
  if (count == 0 || (links[count - 1].flags & NICD_SEND_MORE) != 0) {
    return Fail(&error_, NICD_E_ARGUMENT,
                "a packet must end within the batch, and have at most %d links", NICD_MAX_LINKS);
  }

  auto* const slots = reinterpret_cast<shm::SendDescriptor*>(&submit() + 1);
  const uint64_t size = offer_.buffer_bytes;
  const uint64_t wrap = offer_.entries - 1;
  uint64_t sent = sent_;
  uint64_t frame = 0;
  for (size_t i = 0, first = 0; i < count; ++i) {
    const nicd_link& link = links[i];
    const uint64_t offset =
        reinterpret_cast<uintptr_t>(link.data) - reinterpret_cast<uintptr_t>(buffers_.data());
    const bool last = (link.flags & NICD_SEND_MORE) == 0;
    frame += link.length;
    if (offset >= size || uint64_t{link.length} - 1 >= size - offset ||
        link.flags > (shm::kSendMore | shm::kSendChecksums) || i - first >= NICD_MAX_LINKS ||
        frame > offer_.longest_frame || (last && frame < shm::kMinSendFrameBytes)) [[unlikely]] {
      return Fail(&error_, NICD_E_ARGUMENT,
                  "link %zu is impossible: a packet has %u to %u bytes, in at most %d links that "
                  "are not empty, "
                  "lie in the sender's buffers and have known flags",
                  i, shm::kMinSendFrameBytes, offer_.longest_frame, NICD_MAX_LINKS);
    }
    if (last) {
      first = i + 1;
      frame = 0;
    }
    slots[(head_ + i) & wrap] = {offset, link.length, static_cast<uint16_t>(link.flags), 0};
    // How far this link's end lies behind the allocator, going round the circle.
    const uint64_t end = (offset + link.length + kBufferAlignment - 1) & ~(kBufferAlignment - 1);
    const uint64_t behind = end <= next_offset_ ? next_offset_ - end : next_offset_ + size - end;
    if (behind < allocated_ - sent) sent = allocated_ - behind;
    frees_[(head_ + i) & wrap] = last ? sent : freed_;
  }
  sent_ = sent;
  // Release: the poller must see the descriptors and the packets' bytes first.
  submit().head.store(head_ += count, std::memory_order_release);
  if (offer_.poller_sleeps != 0) RingDoorbell();
  return static_cast<int>(count);
}

void Sender::RingDoorbell() {
  std::atomic_thread_fence(
      std::memory_order_seq_cst);  // The poller sees our head, or we its request.
  const uint64_t doorbell = completion().doorbell.load(std::memory_order_relaxed);
  if (std::exchange(doorbell_, doorbell) == doorbell) return;
  const char byte = 0;
  gone_ = send(connection_.socket(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN;
}

int Sender::Gone() {
  gone_ = true;
  return Fail(&error_, NICD_E_NO_DAEMON,
              "nicd has stopped or the interface was removed, with %" PRIu64
              " links incomplete; open another sender",
              head_ - Reap());
}

int Sender::Outcome(uint64_t link) {
  if (link >= Reap() || head_ - link > offer_.entries) {
    return Fail(&error_, NICD_E_ARGUMENT, "link %" PRIu64 " has not completed, or is too long ago",
                link);
  }
  return OutcomeAt(link);
}

// Draining comes first: afterwards it could swallow the very wake-up that we ask for.
int Sender::AskForWakeUp() {
  if (!connection_.Drain()) return Gone();
  submit().wake.store(++wake_, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return NICD_OK;
}

int Sender::Wait(uint32_t pending, int64_t timeout) {
  const int64_t deadline = DeadlineAfter(timeout);
  while (head_ - Reap() > pending) {
    const int status = AskForWakeUp();
    if (head_ - Reap() <= pending) break;
    if (status != NICD_OK) return status;
    if (Now() >= deadline)
      return Fail(&error_, NICD_E_TIMEOUT, "%" PRIu64 " links have not left; is the link down?",
                  head_ - completed_);
    if (connection_.Sleep(deadline, &error_) != NICD_OK) return error_.code;
  }
  return NICD_OK;
}

int Sender::Flush(int64_t timeout) {
  if (const int status = Wait(0, timeout); status != NICD_OK) return status;
  const uint64_t failures =
      refused_ + uncertain_ - std::exchange(failures_reported_, refused_ + uncertain_);
  if (failures == 0) return NICD_OK;
  return Fail(&error_, NICD_E_NOT_SENT,
              "%" PRIu64 " links were refused, or were in a send queue that failed", failures);
}

int Sender::Arm() {
  const uint64_t before = completed_;
  if (AskForWakeUp() != NICD_OK) return error_.code;
  return Reap() != before || completed_ == head_ ? 1 : 0;
}

nicd_sender_info Sender::Info() {
  Reap();
  nicd_sender_info info = {sizeof info, offer_.entries, buffers_.data(), offer_.buffer_bytes, head_,
                           completed_,  refused_,       uncertain_,      offer_.longest_frame};
  memcpy(info.mac, offer_.mac, sizeof info.mac);
  return info;
}

}  // namespace nicd::lib
