// When each frame may leave. It keeps two schedules: the rate itself, which a late frame does not
// shift, and a slightly faster one, which bounds how quickly a delay is made up for.
#pragma once

#include <nicd/streams.h>

#include <algorithm>
#include <optional>

#include "client/streams/clock.h"

namespace nicd::streams {

class Pacer {
 public:
  static constexpr double kCatchUpRate = 1.25;
  // Any more is forgiven, so that an idle sender earns little credit.
  static constexpr int64_t kLongestDebt = 100 * kMillisecond;

  explicit Pacer(const nicd_pace& pace) : pace_(pace) {}

  bool needs_times() const { return pace_.speed != 0; }

  int64_t Due(uint64_t nanoseconds) const {
    if (!origin_) return 0;
    const double lead = Lead(nanoseconds);
    const double due = std::max(steady_ + lead, fastest_ + lead / kCatchUpRate);
    return *origin_ + static_cast<int64_t>(std::min(due, 1e18));
  }

  // For a frame that is due at `now`.
  void Count(size_t frame_bytes, uint64_t nanoseconds, int64_t now) {
    const double lead = origin_ ? Lead(nanoseconds) : 0;
    const double cost = Cost(frame_bytes);
    // The schedules count from the latest frame, so that they stay small and keep their fractions.
    const auto elapsed = static_cast<double>(now - origin_.value_or(now));
    // A frame that leaves now uses up its own share of the burst.
    const double credit = std::max(burst_time() - cost, 0.0) / kCatchUpRate;
    steady_ = std::max(steady_ + lead - elapsed, -double{kLongestDebt}) + cost;
    fastest_ = std::max(fastest_ + lead / kCatchUpRate - elapsed, -credit) + cost / kCatchUpRate;
    origin_ = now;
    latest_ = std::max(latest_, nanoseconds);
  }

  // How late a frame can be without slowing those after it.
  double burst_time() const {
    constexpr double kBurstPackets = 64;
    if (pace_.speed != 0) return kMillisecond;
    if (pace_.packets_per_second != 0) return kBurstPackets * kSecond / pace_.packets_per_second;
    const uint64_t bytes = pace_.burst_bytes != 0 ? pace_.burst_bytes : 64 << 10;
    return 8.0 * kSecond * static_cast<double>(bytes) / pace_.bits_per_second;
  }

 private:
  // The time that goes before a frame, and the time that it takes.
  double Lead(uint64_t nanoseconds) const {
    if (pace_.speed == 0 || nanoseconds < latest_) return 0;
    return static_cast<double>(nanoseconds - latest_) / pace_.speed;
  }
  double Cost(size_t frame_bytes) const {
    if (pace_.speed != 0) return 0;
    if (pace_.packets_per_second != 0) return kSecond / pace_.packets_per_second;
    return 8.0 * kSecond * static_cast<double>(frame_bytes + pace_.overhead_bytes) /
           pace_.bits_per_second;
  }

  const nicd_pace pace_;
  std::optional<int64_t> origin_;  // When the latest frame left.
  uint64_t latest_ = 0;            // Its own time.
  double steady_ = 0;
  double fastest_ = -1e18;
};

}  // namespace nicd::streams

struct nicd_pacer : nicd::streams::Pacer {
  using Pacer::Pacer;
};
