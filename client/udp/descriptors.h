// What each descriptor is to us. Every read, poll and close of the program asks, so that takes no
// lock.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>

namespace nicd::udp {

enum class Kind : uint8_t {
  kOther,
  kSocket,  // UDP, and so far wholly the kernel's.
  kTaken,
  kIdleEpoll,
  kEpoll,  // With a UDP socket in it, or a copy through which one could come.
  kOurs,   // The program knows nothing of it.
};

// Sockets with higher numbers stay the kernel's.
inline constexpr int kMostDescriptors = 1 << 20;

inline std::atomic<Kind> kinds[kMostDescriptors];
inline std::atomic<int> highest_descriptor = -1;

// Set while this library is at work on this thread. Its own calls then pass through, as do those of
// a signal handler that has interrupted it.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool inside = false;

inline bool IsKnowable(int fd) { return fd >= 0 && fd < kMostDescriptors; }

inline Kind KindOf(int fd) {
  return !inside && IsKnowable(fd) ? kinds[fd].load(std::memory_order_relaxed) : Kind::kOther;
}

inline void SetKind(int fd, Kind kind) {
  if (!IsKnowable(fd)) return;
  kinds[fd].store(kind, std::memory_order_relaxed);
  for (int highest = highest_descriptor;
       highest < fd && !highest_descriptor.compare_exchange_weak(highest, fd);) {
  }
}

inline int Fail(int error) {
  errno = error;
  return -1;
}

}  // namespace nicd::udp
