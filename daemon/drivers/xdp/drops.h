// What the kernel's counters say about frames that never reached nicd.
#pragma once

#include <linux/if_xdp.h>

#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace nicd::xdp {

struct SocketDrops {
  static SocketDrops Of(const xdp_statistics& counters) {
    // When the kernel copies, rx_dropped has those that found the fill ring empty.
    return {counters.rx_dropped + counters.rx_ring_full, counters.rx_fill_ring_empty_descs};
  }

  uint64_t frames = 0;          // That found no chunk, no room in the ring, or a chunk too small.
  uint64_t failed_refills = 0;  // Times that the driver found no chunk. It may have lost nothing.
};

struct DeviceDrops {
  uint64_t missed = 0;          // The link's rx_missed_errors.
  uint64_t dropped = 0;         // Its rx_dropped.
  uint64_t failed_refills = 0;  // Of its sockets, in zero-copy.
};

// One of the device's counters, from when nicd began to use it. The device's own counts from its
// creation, and starts again if it is made anew.
class CountSince {
 public:
  explicit CountSince(uint64_t first) : last_(first) {}

  uint64_t Update(uint64_t now) {
    const uint64_t before = std::exchange(last_, now);
    return total_ += now >= before ? now - before : now;
  }

 private:
  uint64_t last_;
  uint64_t total_ = 0;
};

// Tells when the device has dropped frames, which the program so never saw. Some drivers count
// those as `dropped`, but so does the kernel for its own. So that is believed only after a
// zero-copy driver has been short of chunks, for as long as drivers take to refresh their counters.
class OverrunWatch {
 public:
  static constexpr Nanos kCounterLag = 5 * kSecond;

  explicit OverrunWatch(const DeviceDrops& first = {}) : last_(first) {}

  bool HasOverrun(const DeviceDrops& drops, Nanos now) {
    const DeviceDrops before = std::exchange(last_, drops);
    if (drops.failed_refills > before.failed_refills) believe_until_ = now + kCounterLag;
    return drops.missed > before.missed || (drops.dropped > before.dropped && now < believe_until_);
  }

 private:
  DeviceDrops last_;
  Nanos believe_until_ = 0;
};

}  // namespace nicd::xdp
