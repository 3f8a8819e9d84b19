// A verbs device: a port as the kernel presents it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "tools/nicsim/card/port.h"
#include "tools/nicsim/kernel/sysfs.h"

namespace nicsim {

// What the process is allowed, on any device.
struct Permissions {
  // Counts one creation, and returns whether it is the one to fail.
  bool FailsCreating(Object kind) {
    uint64_t& countdown = creations_until_failure[static_cast<size_t>(kind)];
    return countdown > 0 && --countdown == 0;
  }

  bool net_raw = true;
  uint64_t memlock_limit = UINT64_MAX;
  std::array<uint64_t, kObjectKinds> creations_until_failure{};
};

struct Device {
  Stats& stats() { return port.hardware().stats; }
  const Profile& profile() { return port.hardware().profile; }

  // The counters that programs read start again when the device returns.
  uint64_t out_of_buffer() { return stats().out_of_buffer - at_return.out_of_buffer; }
  uint64_t port_drops() { return stats().port_drops - at_return.port_drops; }

  int index;
  std::string netdev;
  Port port;
  PortFiles files;
  Permissions& permissions;
  uint64_t& locked_bytes;  // Of the whole process.

  bool present = true;
  Stats at_return;
  uint32_t next_number = 0x80;  // Of queues and protection domains.
  std::map<Toeplitz::Key, std::weak_ptr<const Toeplitz>> hash_tables;
};

}  // namespace nicsim
