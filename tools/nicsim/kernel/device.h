// A verbs device: a port as the kernel presents it.
#pragma once

#include <cstdint>
#include <string>

#include "tools/nicsim/card/port.h"
#include "tools/nicsim/kernel/flow_tables.h"
#include "tools/nicsim/kernel/sysfs.h"

namespace nicsim {

// What the process is allowed, on any device.
struct Permissions {
  bool net_raw = true;
  uint64_t memlock_limit = UINT64_MAX;
};

struct Device {
  Stats& stats() { return port.hardware().stats; }
  const Profile& profile() { return port.hardware().profile; }
  bool link_up() const {
    return port.link_up() || (second_member != nullptr && second_member->link_up());
  }

  // The counters that programs read start again when the device returns.
  uint32_t out_of_buffer() { return stats().out_of_buffer - at_return.out_of_buffer; }
  uint64_t port_drops() { return stats().port_drops - at_return.port_drops; }

  int index;
  std::string name;
  std::string netdev;
  uint8_t uplink;  // The number of its port; any below are representors.
  Port& port;
  PortFiles files;
  Permissions& permissions;
  uint64_t& locked_bytes;  // Of the whole process.

  bool present = true;
  bool announced_up = true;
  const Port* second_member = nullptr;  // Of the bond that this device stands for.
  Stats at_return;
  uint32_t next_number = 0x80;   // Of queues and protection domains.
  uint32_t next_key = 0x1802a5;  // Keys are not reused, and none is its own byte swap.
  ToeplitzCache hash_tables;
  FlowTables flow_tables{port.steering(), port.hardware().options.newest_group_wins};
};

}  // namespace nicsim
