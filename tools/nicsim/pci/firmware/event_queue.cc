#include "tools/nicsim/pci/firmware/event_queue.h"

#include "tools/nicsim/card/bytes.h"

namespace nicsim {
namespace {

constexpr uint32_t kIndexMask = 0xffffff;

// Offsets in Linux's struct mlx5_eqe.
constexpr size_t kTypeAt = 1;
constexpr size_t kSubtypeAt = 3;
constexpr size_t kDataAt = 32;
constexpr size_t kOwnerAt = 63;

}  // namespace

bool EventQueue::Post(const Event& event) {
  if (((produced_ - consumed_) & kIndexMask) >= entries_) return false;
  uint8_t* entry = ring_.At(uint64_t{produced_ % entries_} * kEntryBytes);
  std::memset(entry, 0, kOwnerAt);
  entry[kTypeAt] = event.type;
  entry[kSubtypeAt] = event.subtype;
  for (size_t i = 0; i < event.words.size(); ++i) Store32(entry + kDataAt + 4 * i, event.words[i]);
  std::atomic_ref(entry[kOwnerAt]).store((produced_++ & entries_) != 0, std::memory_order_release);
  InterruptIfArmed();
  return true;
}

void EventQueue::Consume(uint32_t index, bool arm) {
  consumed_ = index;
  armed_ |= arm;
  InterruptIfArmed();
}

void EventQueue::InterruptIfArmed() {
  if (!armed_ || ((produced_ - consumed_) & kIndexMask) == 0) return;
  armed_ = false;
  config_.Interrupt(vector_);
}

}  // namespace nicsim
