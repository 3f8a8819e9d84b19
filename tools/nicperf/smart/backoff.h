// Keeps one thread's compare-and-swaps from wasting the card's time on conflicts, by waiting before
// a retry and by having fewer under way. After SMART (ASPLOS 2024).
#pragma once

#include <cstdint>
#include <random>

#include "base/clock.h"

namespace nicperf {

class Backoff {
 public:
  static constexpr nicd::Nanos kUnit = 1700;  // About one round trip.
  static constexpr nicd::Nanos kLargestCeiling = kUnit << 10;
  static constexpr nicd::Nanos kWindow = 20 * nicd::kMillisecond;

  Backoff(uint32_t depth, uint32_t seed, nicd::Nanos now)
      : depth_(depth), concurrency_(depth), random_(seed + 1), window_start_(now) {}

  uint32_t concurrency() const { return concurrency_; }
  nicd::Nanos ceiling() const { return ceiling_; }

  // How long to wait after an operation has failed `failures` times in a row.
  nicd::Nanos Delay(uint32_t failures);

  // Each attempt's result. Many retries first cut the concurrency and then raise the ceiling; few
  // first restore the concurrency and then lower it.
  void Record(bool succeeded, nicd::Nanos now);

 private:
  const uint32_t depth_;
  uint32_t concurrency_;
  nicd::Nanos ceiling_ = kUnit;
  std::minstd_rand random_;
  nicd::Nanos window_start_;
  uint64_t attempts_ = 0;
  uint64_t retries_ = 0;
};

}  // namespace nicperf
