#include "tools/nicsim/card/clock.h"

#include <algorithm>
#include <atomic>
#include <ctime>

namespace nicsim {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;
constexpr uint64_t kRefreshPeriod = 500 * kMillisecond;

}  // namespace

Clock::Clock(uint32_t khz) : khz_(khz), anchor_ns_(Now()) {
  while ((kMillisecond << shift_) / khz_ > UINT32_MAX / 2) --shift_;
  mult_ = ((kMillisecond << shift_) + khz_ / 2) / khz_;
}

uint64_t Clock::Now() const {
  if (!running_) return offset_;
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec + offset_;
}

uint64_t Clock::Read() {
  const uint64_t now = Now();
  if (now - anchor_ns_ >= kRefreshPeriod) Publish(now);
  last_tick_ = std::max(last_tick_, anchor_tick_ + (now - anchor_ns_) * khz_ / kMillisecond);
  return last_tick_;
}

void Clock::Set(uint64_t nanoseconds) {
  anchor_tick_ = Read() + 1;
  running_ = nanoseconds == 0;
  offset_ = nanoseconds;
  anchor_ns_ = Now();
  Publish(anchor_ns_);
}

void Clock::Advance(uint64_t nanoseconds) {
  offset_ += nanoseconds;
  Read();
}

void Clock::AddPage(mlx5_ib_clock_info* page) {
  pages_.push_back(page);
  Publish(Now());
}

void Clock::Publish(uint64_t now) {
  if (now < anchor_ns_) {  // The system's clock was set back.
    anchor_ns_ = now;
    anchor_tick_ = last_tick_ + 1;
  }
  // A whole number of milliseconds is a whole number of ticks, so the anchor stays exact.
  const uint64_t milliseconds = (now - anchor_ns_) / kMillisecond;
  anchor_ns_ += milliseconds * kMillisecond;
  anchor_tick_ += milliseconds * khz_;

  const uint64_t safe_ticks = std::min(UINT64_MAX / mult_, kMask) / 3;
  for (mlx5_ib_clock_info* page : pages_) {
    std::atomic_ref sign(page->sign);
    sign.fetch_add(MLX5_IB_CLOCK_INFO_KERNEL_UPDATING);
    page->nsec = anchor_ns_;
    page->cycles = anchor_tick_;
    page->frac = 1 << (shift_ - 1);  // Makes the conversion round to nearest.
    page->mult = mult_;
    page->shift = shift_;
    page->mask = kMask;
    page->overflow_period = safe_ticks * mult_ >> shift_;
    sign.fetch_add(MLX5_IB_CLOCK_INFO_KERNEL_UPDATING);
  }
}

}  // namespace nicsim
