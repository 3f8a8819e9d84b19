// The card's tick counter, and the page through which the kernel relates it to wall time.
#pragma once

#include <rdma/mlx5-abi.h>

#include <cstdint>
#include <vector>

namespace nicsim {

class Clock {
 public:
  static constexpr uint64_t kMask = (uint64_t{1} << 41) - 1;

  explicit Clock(uint32_t khz);

  // The present tick. Refreshes the pages if they are half a second old.
  uint64_t Read();

  void Set(uint64_t nanoseconds);
  void Advance(uint64_t nanoseconds);

  void AddPage(mlx5_ib_clock_info* page);
  void RemovePage(mlx5_ib_clock_info* page) { std::erase(pages_, page); }

 private:
  uint64_t Now() const;
  void Publish(uint64_t now);

  uint32_t khz_;
  uint32_t shift_ = 23;
  uint32_t mult_;
  bool running_ = true;
  uint64_t offset_ = 0;  // Added to CLOCK_REALTIME, or the time itself when stopped.

  // A moment at which a tick began.
  uint64_t anchor_ns_;
  uint64_t anchor_tick_ = 0x12'3456'789a;

  uint64_t last_tick_ = anchor_tick_;
  std::vector<mlx5_ib_clock_info*> pages_;
};

}  // namespace nicsim
