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

void Sender::CountFailures(uint64_t completed) {
  for (uint64_t link = completed_; link < completed;) {
    const uint8_t* outcomes = &OutcomeAt(link);
    const size_t count = std::min(completed - link, memory_.offer.entries - PlaceOf(link));
    link += count;
    if (outcomes[0] == NICD_SENT && memcmp(outcomes, outcomes + 1, count - 1) == 0) continue;
    refused_ += std::count(outcomes, outcomes + count, NICD_SEND_REFUSED);
    uncertain_ += std::count(outcomes, outcomes + count, NICD_SEND_UNCERTAIN);
  }
}

// From the newest whole packet back. Mostly that frees all that had been allocated when it was
// sent.
void Sender::FreeBuffers(uint64_t completed) {
  uint64_t link = completed;
  while (link != completed_ && (SlotOf(link - 1).flags & shm::kSendMore) != 0) --link;
  while (link-- != completed_) {
    const uint64_t mark = marks_[link & (marks_.size() - 1)];
    if (circle_.IsFreeUpTo(mark)) return;
    circle_.Free(SlotOf(link).offset + SlotOf(link).length, mark);
  }
}

uint64_t Sender::Reap() {
  // Acquire: the outcomes are there, and the card has finished with the buffers.
  const uint64_t completed = first_link_ + completion().completed.load(std::memory_order_acquire);
  if (completed <= completed_) return completed_;
  CountFailures(completed);
  FreeBuffers(completed);
  return completed_ = completed;
}

uint64_t Sender::Completed() {
  Tend();
  return Reap();
}

uint8_t* Sender::AllocateSlowly(size_t bytes) {
  if (!circle_.MakeRoom(bytes)) {
    Completed();
    if (!circle_.MakeRoom(bytes)) return nullptr;
  }
  return memory_.buffers.data() + circle_.Cut(bytes);
}

// Writes the links after the head. Returns whether they are surely good.
bool Sender::Stage(std::span<const nicd_link> links) {
  // A descriptor is its link, with the pointer made an offset.
  static_assert(offsetof(nicd_link, length) == offsetof(shm::SendDescriptor, length) &&
                offsetof(nicd_link, flags) == offsetof(shm::SendDescriptor, flags));
  using Words [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uint64_t;
  const Words base = {reinterpret_cast<uintptr_t>(memory_.buffers.data()), 0};
  const uint64_t mark = circle_.mark();
  const uint64_t entries = memory_.offer.entries;
  bool good = true;
  for (uint64_t link = head_; !links.empty();) {
    const uint64_t at = link & (entries - 1);
    const size_t count = std::min(links.size(), entries - std::max(at, PlaceOf(link)));
    const Words* from = reinterpret_cast<const Words*>(links.data());
    shm::SendDescriptor* const to = &SlotOf(link);
    uint64_t* const marks = &marks_[at];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
      reinterpret_cast<Words*>(to)[i] = from[i] - base;
      marks[i] = mark;
    }
    good &= shm::BytesOfPlainPackets({to, count}, memory_.offer.buffer_bytes,
                                     memory_.offer.longest_frame) != 0;
    links = links.subspan(count);
    link += count;
  }
  return good;
}

int Sender::CheckEach(std::span<const nicd_link> links) {
  const uint64_t size = memory_.offer.buffer_bytes;
  uint64_t frame = 0;
  for (size_t i = 0, first = 0; i < links.size(); ++i) {
    const nicd_link& link = links[i];
    const uint64_t offset = SlotOf(head_ + i).offset;
    const bool last = (link.flags & NICD_SEND_MORE) == 0;
    frame += link.length;
    if (offset >= size || uint64_t{link.length} - 1 >= size - offset ||
        link.flags > (shm::kSendMore | shm::kSendChecksums) || i - first >= NICD_MAX_LINKS ||
        frame > memory_.offer.longest_frame || (last && frame < shm::kMinSendFrameBytes)) {
      return Fail(&error_, NICD_E_ARGUMENT,
                  "link %zu is impossible: a packet has %u to %u bytes, in at most %d links that "
                  "are not empty, lie in the sender's buffers and have known flags",
                  i, shm::kMinSendFrameBytes, memory_.offer.longest_frame, NICD_MAX_LINKS);
    }
    if (last) {
      first = i + 1;
      frame = 0;
    }
  }
  return NICD_OK;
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

  links = links.first(count);
  if (!Stage(links) && CheckEach(links) != NICD_OK) return error_.code;
  head_ += count;
  Submit();
  return static_cast<int>(count);
}

void Sender::Submit() {
  // Release: the poller must see the descriptors and the packets' bytes first.
  submit().head.store(head_ - first_link_, std::memory_order_release);
  if (memory_.offer.poller_sleeps == 0 || phase_ != Phase::kSending) return;
  if (!shm::TakeWakeUpRequest(completion().doorbell, doorbell_)) return;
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
  shm::RequestWakeUp(submit().wake, wake_);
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
