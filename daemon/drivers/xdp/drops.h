// What the kernel's counters say about frames that never reached nicd.
#pragma once

#include <linux/if_xdp.h>

#include <cstdint>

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
  // Whether the device has dropped frames since `before`, which the program so never saw. Some
  // drivers count those as `dropped`, but so does the kernel for its own, so that is believed only
  // while a zero-copy driver has been short of chunks.
  bool HasOverrunSince(const DeviceDrops& before) const {
    return missed > before.missed ||
           (dropped > before.dropped && failed_refills > before.failed_refills);
  }

  uint64_t missed = 0;          // The link's rx_missed_errors.
  uint64_t dropped = 0;         // Its rx_dropped.
  uint64_t failed_refills = 0;  // Of its sockets, in zero-copy.
};

}  // namespace nicd::xdp
