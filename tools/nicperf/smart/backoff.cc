#include "tools/nicperf/smart/backoff.h"

#include <algorithm>

namespace nicperf {

nicd::Nanos Backoff::Delay(uint32_t failures) {
  const nicd::Nanos doubled = kUnit << std::min(failures - 1, 20U);
  return std::min(doubled, ceiling_) + static_cast<nicd::Nanos>(random_() % kUnit);
}

void Backoff::Record(bool succeeded, nicd::Nanos now) {
  ++attempts_;
  retries_ += succeeded ? 0 : 1;
  if (now - window_start_ < kWindow) return;
  if (2 * retries_ > attempts_) {
    if (concurrency_ == 1) ceiling_ = std::min(2 * ceiling_, kLargestCeiling);
    concurrency_ = std::max(concurrency_ / 2, 1U);
  } else if (10 * retries_ < attempts_) {
    if (concurrency_ == depth_) ceiling_ = std::max(ceiling_ / 2, kUnit);
    concurrency_ = std::min(2 * concurrency_, depth_);
  }
  window_start_ = now;
  attempts_ = retries_ = 0;
}

}  // namespace nicperf
