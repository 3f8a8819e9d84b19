#include "daemon/dataplane/send/sender.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "daemon/dataplane/client_memory.h"

namespace nicd {
namespace {

using shm::SendDescriptor;
using shm::SendOutcome;

// Completions raise no event, so a poller with packets in flight only naps.
constexpr Nanos kInFlightNap = 100 * kMicrosecond;

}  // namespace

Sender::Sender(const Setup& setup)
    : poller_(setup.poller),
      submit_(*static_cast<const shm::SubmitRing*>(setup.submit_ring)),
      completion_(*static_cast<shm::CompletionRing*>(setup.completion_ring)),
      entries_(setup.entries),
      buffers_(setup.buffers),
      longest_frame_(setup.longest_frame),
      socket_(setup.socket),
      doorbell_event_(setup.doorbell) {}

void Sender::Connect(SendPort& port) {
  port_ = &port;
  poller_.Wake(*this);
}

void Sender::Suspend() {
  if (port_ == nullptr) return;
  Complete(std::exchange(port_, nullptr)->Reap(), SendOutcome::kSent);
  ++counters_.resets;
}

void Sender::Abandon() { Complete(posted_ - completed_, SendOutcome::kUncertain); }

void Sender::Pause(bool paused) {
  paused_ = paused;
  poller_.Wake(*this);
}

void Sender::Complete(uint32_t descriptors, SendOutcome outcome) {
  if (descriptors == 0) return;
  auto* outcomes = reinterpret_cast<SendOutcome*>(&completion_ + 1);
  const uint32_t at = completed_ & (entries_ - 1);
  const uint32_t first = std::min(descriptors, entries_ - at);
  std::fill_n(outcomes + at, first, outcome);
  std::fill_n(outcomes, descriptors - first, outcome);
  // Release: the sender must see the outcomes, and we must be done with the slots.
  completion_.completed.store(completed_ += descriptors, std::memory_order_release);
  poller_.Schedule(*this);
}

// Tops up the private copy. False if nothing is staged.
bool Sender::Stage() {
  const auto* slots = reinterpret_cast<const SendDescriptor*>(&submit_ + 1);
  if (head_ - posted_ < kBatch) {
    // Issued with the load of the head, so that the two misses of a lone packet overlap.
    __builtin_prefetch(slots + (head_ & (entries_ - 1)));
    // Acquire: the descriptors and the packets' bytes come before the head.
    const uint64_t head = submit_.head.load(std::memory_order_acquire);
    if (head - head_ > completed_ + entries_ - head_) [[unlikely]] {
      has_bad_head_ = true;
      shutdown(socket_, SHUT_RD);  // The control thread sees a hang-up, and does the rest.
      return false;
    }
    head_ = head;
  }
  for (const uint64_t end = std::min(head_, posted_ + kBatch); copied_ < end;) {
    const uint32_t at = copied_ & (entries_ - 1);
    const uint32_t count = std::min<uint64_t>(end - copied_, entries_ - at);
    std::memcpy(&staged_[copied_ - posted_], slots + at, count * sizeof(SendDescriptor));
    copied_ += count;
  }
  asm volatile("" ::: "memory");  // The checks must read the copy, never the ring again.
  return copied_ != posted_;
}

// Extends checked_ over the good packets. Returns how many descriptors after them must be refused.
uint32_t Sender::CheckStaged() {
  const auto staged = static_cast<uint32_t>(copied_ - posted_);
  const uint64_t limit = buffers_.size();
  uint64_t bytes =
      skipping_ ? 0
                : shm::BytesOfPlainPackets(std::span(staged_).subspan(checked_, staged - checked_),
                                           limit, longest_frame_);
  uint32_t start = bytes != 0 ? staged : checked_;
  uint32_t packets = start - checked_;
  uint64_t length = 0;
  uint32_t refused = 0;
  for (uint32_t i = start; i < staged && refused == 0; ++i) {
    const SendDescriptor& link = staged_[i];
    const bool last = (link.flags & shm::kSendMore) == 0;
    length += link.length;
    const bool bad =
        skipping_ || link.offset > limit || uint64_t{link.length} - 1 >= limit - link.offset ||
        (link.flags & ~(shm::kSendMore | shm::kSendChecksums)) != 0 || link.reserved != 0 ||
        length > longest_frame_ ||
        (last ? length < shm::kMinSendFrameBytes : i + 1 - start == shm::kMaxChainLinks);
    if (bad) [[unlikely]] {
      refused = i + 1 - start;
    } else if (last) {
      start = i + 1;
      ++packets;
      bytes += std::exchange(length, 0);
    }
  }
  checked_ = start;
  counters_.accepted += packets;
  counters_.bytes += bytes;
  return refused;
}

bool Sender::Poll() {
  if (port_ == nullptr) return false;
  const uint32_t reaped = completed_ != posted_ ? port_->Reap() : 0;
  Complete(reaped, SendOutcome::kSent);
  if (paused_ || has_bad_head_ || !Stage()) return reaped > 0;

  const uint32_t refused = CheckStaged();
  uint32_t taken = 0;
  if (checked_ > 0) {
    taken = port_->Post({staged_.data(), checked_});
    checked_ -= taken;
    posted_ += taken;
  } else if (refused > 0 && completed_ == posted_) {  // Completions keep their order.
    skipping_ = (staged_[refused - 1].flags & shm::kSendMore) != 0;
    counters_.refused += skipping_ ? 0 : 1;
    posted_ += taken = refused;
    Complete(refused, SendOutcome::kRefused);
  }
  if (taken == 0) return reaped > 0;
  std::copy_n(staged_.begin() + taken, copied_ - posted_, staged_.begin());
  // These may have come too early for a doorbell, and nothing else would wake us to reap them.
  if (std::exchange(armed_for_doorbell_, false)) poller_.Wake(*this);
  return true;
}

Nanos Sender::Arm() {
  if (port_ == nullptr || has_bad_head_) return kNever;
  if (completed_ != posted_ || (checked_ > 0 && !paused_)) return kInFlightNap;
  armed_for_doorbell_ = true;
  shm::RequestWakeUp(completion_.doorbell, doorbell_);
  return kNever;
}

void Sender::Woken() {
  eventfd_t ignored = 0;
  eventfd_read(doorbell_event_, &ignored);
}

Nanos Sender::RunDeferred(Nanos now) {
  if (now < next_wakeup_) return next_wakeup_;
  if (shm::TakeWakeUpRequest(submit_.wake, answered_)) next_wakeup_ = SendWakeUp(socket_, now);
  return kNever;
}

SenderCounters Sender::counters() const {
  SenderCounters counters = counters_;
  // The poller does not follow the head while packets must wait.
  counters.pending =
      std::min<uint64_t>(submit_.head.load(std::memory_order_relaxed) - completed_, entries_);
  return counters;
}

}  // namespace nicd
