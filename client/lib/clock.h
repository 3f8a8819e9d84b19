// Monotonic time and deadlines, in nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace nicd::lib {

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;
inline constexpr int64_t kNever = INT64_MAX;

// Both clocks are read in the vDSO; the coarse one in a few nanoseconds, whatever the clock source.
inline int64_t Now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// A negative time-out never ends.
inline int64_t After(int64_t start, int64_t timeout) {
  return timeout < 0 || timeout > kNever - start ? kNever : start + timeout;
}

inline int64_t DeadlineAfter(int64_t timeout) {
  return timeout < 0 ? kNever : After(Now(), timeout);
}

inline timespec ToTimespec(int64_t time) { return {time / kSecond, time % kSecond}; }

}  // namespace nicd::lib
