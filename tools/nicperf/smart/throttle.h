// Finds how many requests each thread should have outstanding. Beyond some number a card's cache of
// them thrashes, and throughput falls. After SMART (ASPLOS 2024).
#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.h"

namespace nicperf {

// Tries each candidate for one epoch, holds the best for many, and then tries them again.
class ThrottleTuner {
 public:
  static constexpr nicd::Nanos kEpoch = 8 * nicd::kMillisecond;
  static constexpr uint32_t kHeldEpochs = 60;

  // `depth` is the unthrottled limit, and always the last candidate.
  ThrottleTuner(uint32_t depth, nicd::Nanos now);

  uint32_t limit() const { return candidates_[held_ > 0 ? best_ : trial_]; }
  uint32_t best() const { return candidates_[best_]; }  // Of the last whole round of trials.

  // Call often, with the completions of all threads so far.
  void Observe(nicd::Nanos now, uint64_t completions);

 private:
  std::vector<uint32_t> candidates_;
  std::vector<double> scores_;
  size_t trial_ = 0;
  size_t best_;
  uint32_t held_ = 0;  // Epochs left before the next trials.
  nicd::Nanos epoch_start_;
  uint64_t epoch_completions_ = 0;
};

}  // namespace nicperf
