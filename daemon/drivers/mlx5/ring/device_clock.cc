#include "daemon/drivers/mlx5/ring/device_clock.h"

namespace nicd::mlx5 {

void DeviceClock::ReadCalibration() {
  // This reads a page that the kernel keeps current. If it is busy, the last reading still serves.
  mlx5dv_clock_info fresh = {};
  if (valid() && mlx5dv_get_clock_info(context_, &fresh) == 0) info_ = fresh;
}

void DeviceClock::Recalibrate(uint64_t ticks) {
  ReadCalibration();

  // The counter is `mask` wide, and the stamp may be older than the kernel's snapshot.
  __int128 elapsed = (ticks - info_.last_cycles) & info_.mask;
  if (elapsed > info_.mask / 2) elapsed -= static_cast<__int128>(info_.mask) + 1;
  const __int128 scaled = elapsed * info_.mult + info_.frac;
  line_ = {
      .ticks = ticks,
      .nanoseconds = info_.nsec + static_cast<uint64_t>(scaled >> info_.shift),
      .fraction = static_cast<uint64_t>(scaled) & ((uint64_t{1} << info_.shift) - 1),
      .multiplier = info_.mult,
      .shift = info_.shift,
  };
}

}  // namespace nicd::mlx5
