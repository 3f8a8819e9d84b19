// Starting DPDK, the peer in several benchmarks.
#pragma once

// clang-format off
#include <rte_config.h>
#include <rte_ethdev.h>
// clang-format on

#include <string>
#include <vector>

namespace nicd::bench {

// On the calling thread's core, with no huge pages and no files outside `scratch`.
void StartEal(const std::string& scratch, std::vector<std::string> arguments);

struct PortSetup {
  uint16_t descriptors = 1024;
  uint32_t buffer_bytes = 2048;
  uint32_t mtu = 1500;
  uint64_t rx_offloads = 0;
  uint64_t tx_offloads = 0;
};

// Starts port 0 with one queue each way, and returns its buffers' pool.
rte_mempool* StartPort(const PortSetup& setup);

}  // namespace nicd::bench
