// When each frame of a capture is due, for a clock that may have been stepped while it was taken.
#pragma once

#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace nicd::capture {

class Timeline {
 public:
  // Frames of several queues or interfaces come a little out of order. Anything more is a step.
  static constexpr uint64_t kLongestDisorder = kSecond;
  static constexpr uint64_t kLongestPause = 24 * 3600 * kSecond;

  // The time from the first frame to this one, which never falls. A step takes no time.
  uint64_t Advance(uint64_t nanoseconds);

  uint64_t elapsed() const { return elapsed_; }
  uint64_t steps() const { return steps_; }

 private:
  std::optional<uint64_t> latest_;
  // Where the clock stood before it stepped back, since it may return there.
  std::optional<uint64_t> left_;
  uint64_t elapsed_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace nicd::capture
