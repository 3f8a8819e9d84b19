#include "capture/timeline.h"

#include <algorithm>

namespace nicd::capture {

uint64_t Timeline::Advance(uint64_t nanoseconds) {
  uint64_t latest = latest_.value_or(nanoseconds);
  if (nanoseconds < latest && latest - nanoseconds > kLongestDisorder) {
    ++steps_;
    left_ = std::max(left_.value_or(0), latest);
    latest = nanoseconds;
  } else if (left_ && nanoseconds + kLongestDisorder >= *left_) {
    if (nanoseconds > latest + kLongestDisorder) latest = std::max(latest, *left_);
    left_.reset();
  }
  const uint64_t pause = nanoseconds - std::min(nanoseconds, latest);
  pause > kLongestPause ? ++steps_ : elapsed_ += pause;
  latest_ = std::max(latest, nanoseconds);
  return elapsed_;
}

}  // namespace nicd::capture
