#include "client/lib/sender.h"

#include <sys/socket.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "client/lib/error.h"

namespace nicd::lib {
namespace {

// A sender that spins on a full ring looks this rarely whether the daemon has gone.
constexpr uint32_t kFullRingsPerCheck = 1 << 16;

static_assert(uint32_t{NICD_SEND_MORE} == shm::kSendMore &&
              uint32_t{NICD_SEND_IP_CHECKSUM} == shm::kSendIpChecksum &&
              uint32_t{NICD_SEND_L4_CHECKSUM} == shm::kSendL4Checksum);
static_assert(NICD_SEND_REFUSED == static_cast<int>(shm::SendOutcome::kRefused) &&
              NICD_SEND_UNCERTAIN == static_cast<int>(shm::SendOutcome::kUncertain));

}  // namespace

uint64_t Sender::Reap() {
  // Acquire: the outcomes are there, and the card has finished with the buffers.
  const uint64_t completed = first_link_ + completion().completed.load(std::memory_order_acquire);
  if (completed <= completed_) return completed_;
  for (uint64_t link = completed_; link < completed; ++link) {
    if (const uint8_t outcome = OutcomeAt(link); outcome != NICD_SENT) [[unlikely]]
      ++(outcome == NICD_SEND_REFUSED ? refused_ : uncertain_);
  }
  freed_ = std::max(freed_, frees_[(completed - 1) & (memory_.offer.entries - 1)]);
  return completed_ = completed;
}

uint64_t Sender::Completed() {
  Tend();
  return Reap();
}

uint8_t* Sender::Allocate(size_t bytes) {
  const uint64_t size = memory_.offer.buffer_bytes;
  if (bytes - 1 >= size) return nullptr;
  const uint64_t wanted = (bytes + kBufferAlignment - 1) & ~(kBufferAlignment - 1);
  const uint64_t skipped =
      next_offset_ + wanted > size ? size - next_offset_ : 0;  // A buffer is in one piece.
  if (allocated_ + skipped + wanted - freed_ > size) {
    Completed();
    if (freed_ == allocated_) sent_ = freed_ += skipped;
    if (allocated_ + skipped + wanted - freed_ > size) return nullptr;
  }
  if (next_offset_ + wanted > size) next_offset_ = 0;
  allocated_ += skipped + wanted;
  return memory_.buffers.data() + std::exchange(next_offset_, next_offset_ + wanted);
}

int Sender::Send(std::span<const nicd_link> links) {
  Tend();
  if (gone_) return Gone();
  if (head_ + links.size() - completed_ > memory_.offer.entries) Reap();
  size_t count = std::min<uint64_t>(links.size(), memory_.offer.entries - (head_ - completed_));
  const bool all_fit = count == links.size();
  while (!all_fit && count > 0 && (links[count - 1].flags & NICD_SEND_MORE) != 0) --count;
  if (count == 0 && head_ != completed_)
    return !reconnect_ && ++full_rings_ % kFullRingsPerCheck == 0 && !connection_.Drain() ? Gone()
                                                                                          : 0;
  if (count == 0 && all_fit) return 0;
  if (count == 0 || (links[count - 1].flags & NICD_SEND_MORE) != 0) {
    return Fail(&error_, NICD_E_ARGUMENT,
                "a packet must end within the batch, and have at most %d links", NICD_MAX_LINKS);
  }

  auto* const slots = reinterpret_cast<shm::SendDescriptor*>(&submit() + 1);
  const uint64_t size = memory_.offer.buffer_bytes;
  const uint64_t wrap = memory_.offer.entries - 1;
  const uint64_t place = head_ - first_link_;
  uint64_t sent = sent_;
  uint64_t frame = 0;
  for (size_t i = 0, first = 0; i < count; ++i) {
    const nicd_link& link = links[i];
    const uint64_t offset = reinterpret_cast<uintptr_t>(link.data) -
                            reinterpret_cast<uintptr_t>(memory_.buffers.data());
    const bool last = (link.flags & NICD_SEND_MORE) == 0;
    frame += link.length;
    if (offset >= size || uint64_t{link.length} - 1 >= size - offset ||
        link.flags > (shm::kSendMore | shm::kSendChecksums) || i - first >= NICD_MAX_LINKS ||
        frame > memory_.offer.longest_frame || (last && frame < shm::kMinSendFrameBytes))
        [[unlikely]] {
      return Fail(&error_, NICD_E_ARGUMENT,
                  "link %zu is impossible: a packet has %u to %u bytes, in at most %d links that "
                  "are not empty, "
                  "lie in the sender's buffers and have known flags",
                  i, shm::kMinSendFrameBytes, memory_.offer.longest_frame, NICD_MAX_LINKS);
    }
    if (last) {
      first = i + 1;
      frame = 0;
    }
    slots[(place + i) & wrap] = {offset, link.length, static_cast<uint16_t>(link.flags), 0};
    // How far this link's end lies behind the allocator, going round the circle.
    const uint64_t end = (offset + link.length + kBufferAlignment - 1) & ~(kBufferAlignment - 1);
    const uint64_t behind = end <= next_offset_ ? next_offset_ - end : next_offset_ + size - end;
    if (behind < allocated_ - sent) sent = allocated_ - behind;
    frees_[(head_ + i) & wrap] = last ? sent : freed_;
  }
  sent_ = sent;
  head_ += count;
  Submit();
  return static_cast<int>(count);
}

void Sender::Submit() {
  // Release: the poller must see the descriptors and the packets' bytes first.
  submit().head.store(head_ - first_link_, std::memory_order_release);
  if (memory_.offer.poller_sleeps == 0 || phase_ != Phase::kSending) return;
  std::atomic_thread_fence(
      std::memory_order_seq_cst);  // The poller sees our head, or we its request.
  const uint64_t doorbell = completion().doorbell.load(std::memory_order_relaxed);
  if (std::exchange(doorbell_, doorbell) == doorbell) return;
  const char byte = 0;
  if (send(connection_.socket(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN)
    gone_ = !reconnect_;
}

int Sender::Gone() {
  gone_ = true;
  if (reconnect_)
    return Fail(&error_, NICD_E_NO_DAEMON, "nicd did not take this sender back: %s",
                refusal_.message);
  return Fail(&error_, NICD_E_NO_DAEMON,
              "nicd has stopped or the interface was removed, with %" PRIu64
              " links incomplete; open another sender",
              head_ - Reap());
}

int Sender::Outcome(uint64_t link) {
  if (link >= Reap() || head_ - link > memory_.offer.entries) {
    return Fail(&error_, NICD_E_ARGUMENT, "link %" PRIu64 " has not completed, or is too long ago",
                link);
  }
  return link < settled_ ? earlier_outcomes_[link & (memory_.offer.entries - 1)] : OutcomeAt(link);
}

// Draining comes first: afterwards it could swallow the very wake-up that we ask for.
int Sender::AskForWakeUp() {
  if (reconnect_) Reconnect();
  if (reconnect_ ? gone_ : !connection_.Drain()) return Gone();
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
      return Fail(&error_, NICD_E_TIMEOUT, "%" PRIu64 " links have not left; is %s down?",
                  head_ - completed_, phase_ == Phase::kSending ? "the link" : "nicd");
    if (connection_.Sleep(std::min(deadline, NextRetry()), &error_) != NICD_OK) return error_.code;
  }
  return NICD_OK;
}

int Sender::Flush(int64_t timeout) {
  if (const int status = Wait(0, timeout); status != NICD_OK) return status;
  const uint64_t failures =
      refused_ + uncertain_ - std::exchange(failures_reported_, refused_ + uncertain_);
  if (failures == 0) return NICD_OK;
  return Fail(&error_, NICD_E_NOT_SENT,
              "%" PRIu64 " links were refused, or were in flight when a send queue or nicd failed",
              failures);
}

int Sender::Arm() {
  const uint64_t before = completed_;
  if (AskForWakeUp() != NICD_OK || connection_.SetAlarm(NextRetry(), &error_) != NICD_OK)
    return error_.code;
  return Reap() != before || completed_ == head_ ? 1 : 0;
}

nicd_sender_info Sender::Info() {
  Reap();
  nicd_sender_info info = {sizeof info,
                           memory_.offer.entries,
                           memory_.buffers.data(),
                           memory_.offer.buffer_bytes,
                           head_,
                           completed_,
                           refused_,
                           uncertain_,
                           memory_.offer.longest_frame};
  memcpy(info.mac, memory_.offer.mac, sizeof info.mac);
  info.resets = resets_;
  return info;
}

}  // namespace nicd::lib
