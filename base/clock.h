// Time as plain nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>
#include <limits>

namespace nicd {

using Nanos = int64_t;
inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

inline Nanos Now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now = {};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace nicd
