// Which of the program's handles are ours. A look-up takes no lock, since pcap_breakloop comes from
// signal handlers and every read begins with one.
#pragma once

#include <array>
#include <mutex>

#include "client/pcap/capture.h"

namespace nicd::pcap {

class Handles {
 public:
  static constexpr size_t kMost = 1024;

  Capture* Find(const pcap_t* handle) const {
    const size_t at = IndexOf(handle);
    return at != kMost ? slots_[at].capture : nullptr;
  }

  // False if there are too many.
  bool Add(pcap_t* handle, std::unique_ptr<Capture> capture) {
    const std::lock_guard lock(mutex_);
    for (size_t step = 0; step < kMost; ++step) {
      Slot& slot = slots_[(HomeOf(handle) + step) % kMost];
      if (slot.key.load(std::memory_order_relaxed) > kVacated) continue;
      slot.capture = capture.release();
      slot.key.store(reinterpret_cast<uintptr_t>(handle), std::memory_order_release);
      return true;
    }
    return false;
  }

  std::unique_ptr<Capture> Remove(const pcap_t* handle) {
    const size_t at = IndexOf(handle);
    if (at == kMost) return nullptr;
    const std::lock_guard lock(mutex_);
    slots_[at].key.store(kVacated, std::memory_order_relaxed);
    return std::unique_ptr<Capture>(slots_[at].capture);
  }

  void AfterFork() {
    for (const Slot& slot : slots_) {
      if (slot.key > kVacated) slot.capture->AfterFork();
    }
  }

 private:
  static constexpr uintptr_t kUnused = 0;
  static constexpr uintptr_t kVacated = 1;  // A search goes on past it.

  struct Slot {
    std::atomic<uintptr_t> key = kUnused;
    Capture* capture = nullptr;
  };

  static size_t HomeOf(const pcap_t* handle) {
    return reinterpret_cast<uintptr_t>(handle) / 16 % kMost;
  }

  size_t IndexOf(const pcap_t* handle) const {
    for (size_t step = 0; step < kMost; ++step) {
      const size_t at = (HomeOf(handle) + step) % kMost;
      const uintptr_t key = slots_[at].key.load(std::memory_order_acquire);
      if (key == kUnused) break;
      if (key == reinterpret_cast<uintptr_t>(handle)) return at;
    }
    return kMost;
  }

  std::mutex mutex_;
  std::array<Slot, kMost> slots_;
};

}  // namespace nicd::pcap
