#include "tools/nicperf/smart/throttle.h"

#include <algorithm>
#include <utility>

namespace nicperf {
namespace {

// Throttling must win by this much, so that noise does not choose it.
constexpr double kUnthrottledBonus = 1.05;

}  // namespace

ThrottleTuner::ThrottleTuner(uint32_t depth, nicd::Nanos now) : epoch_start_(now) {
  for (const uint32_t candidate : {2, 4, 6, 8, 10, 12, 16, 24, 32, 64, 128}) {
    if (candidate < depth) candidates_.push_back(candidate);
  }
  best_ = candidates_.size();
  candidates_.push_back(depth);
  scores_.resize(candidates_.size());
}

void ThrottleTuner::Observe(nicd::Nanos now, uint64_t completions) {
  if (now - epoch_start_ < kEpoch) return;
  const auto elapsed = static_cast<double>(now - std::exchange(epoch_start_, now));
  const uint64_t done = completions - std::exchange(epoch_completions_, completions);
  if (done == 0) return;  // An idle epoch says nothing.
  if (held_ > 0) {
    --held_;
    return;
  }
  scores_[trial_] = static_cast<double>(done) / elapsed;
  if (++trial_ < candidates_.size()) return;
  scores_.back() *= kUnthrottledBonus;
  best_ = std::ranges::max_element(scores_) - scores_.begin();
  trial_ = 0;
  held_ = kHeldEpochs;
}

}  // namespace nicperf
