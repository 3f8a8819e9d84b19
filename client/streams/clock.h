// Monotonic time and deadlines, in nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace nicd::streams {

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;
inline constexpr int64_t kNever = INT64_MAX;

// Tests supply their own.
using Clock = int64_t (*)();

inline int64_t Now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// A negative time-out never ends.
inline int64_t After(int64_t start, int64_t timeout) {
  return timeout < 0 || timeout > kNever - start ? kNever : start + timeout;
}

inline timespec ToTimespec(int64_t time) { return {time / kSecond, time % kSecond}; }

}  // namespace nicd::streams
