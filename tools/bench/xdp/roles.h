// The two ends of a veth pair. Every outcome is in nanoseconds.
#pragma once

#include <string>

#include "tools/bench/common/worker.h"

namespace nicd::bench {

inline constexpr char kGroup[] = "239.1.1.1";
inline constexpr uint16_t kPort = 12345;
inline constexpr uint64_t kBurstsPerSecond = 3125;
inline constexpr uint32_t kBurst = 32;  // The longest.

// Paced 64-byte frames to the group. Its outcome is the median time inside sendmmsg, which on veth
// includes the receiving side's softirq. The kernel discards `unclaimed` frames at once.
RoleMaker Sender(const std::string& device, bool unclaimed = false);

// These read from each packet the time at which its burst was offered. Their outcome is their
// process's CPU time, and how long after that time they had the packets.
RoleMaker SocketReceiver(const std::string& device);
RoleMaker NicdReceiver(const std::string& run_dir, const std::string& flow);
RoleMaker DpdkReceiver(const std::string& device, const std::string& scratch);

}  // namespace nicd::bench
