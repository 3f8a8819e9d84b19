// Turns a card's ticks into nanoseconds.
#pragma once

#include <infiniband/mlx5dv.h>

#include <cstdint>

namespace nicd::mlx5 {

class DeviceClock {
 public:
  // The kernel's calibration is read again once the stamps have moved this far: a few milliseconds.
  static constexpr uint64_t kFreshTicks = 1 << 20;

  // A straight line through one recent stamp.
  struct Line {
    uint64_t ticks = uint64_t{1} << 63;  // Far from any first stamp.
    uint64_t nanoseconds = 0;
    uint64_t fraction = 0;
    uint64_t multiplier = 0;  // It fits 32 bits.
    uint32_t shift = 0;
  };

  // With no context every time is 0.
  explicit DeviceClock(ibv_context* context) : context_(context) { ReadCalibration(); }

  bool valid() const { return context_ != nullptr; }
  const Line& line() const { return line_; }

  uint64_t ToNanoseconds(uint64_t ticks) {
    if (!IsFresh(ticks)) [[unlikely]]
      Recalibrate(ticks);
    return OnLine(ticks);
  }

  // The same in steps: OnLine is right for a stamp that is fresh, or that the line was moved to.
  void Recalibrate(uint64_t ticks);
  bool IsFresh(uint64_t ticks) const { return ticks - line_.ticks < kFreshTicks; }
  uint64_t OnLine(uint64_t ticks) const {
    return line_.nanoseconds +
           (((ticks - line_.ticks) * line_.multiplier + line_.fraction) >> line_.shift);
  }

 private:
  void ReadCalibration();

  Line line_;
  ibv_context* context_;
  mlx5dv_clock_info info_ = {};
};

}  // namespace nicd::mlx5
