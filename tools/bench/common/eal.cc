#include "tools/bench/common/eal.h"

#include <sched.h>

#include "tools/bench/common/machine.h"

namespace nicd::bench {

void StartEal(const std::string& scratch, std::vector<std::string> arguments) {
  setenv("RUNTIME_DIRECTORY", scratch.c_str(), 1);
  arguments.insert(arguments.begin(), {"bench", "--no-huge", "-m", "192", "--no-shconf",
                                       "--no-telemetry", "-l", std::to_string(sched_getcpu())});
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  Require(rte_eal_init(static_cast<int>(argv.size()), argv.data()) >= 0, "rte_eal_init failed");
  Require(rte_eth_dev_count_avail() == 1, "DPDK found no port");
}

rte_mempool* StartPort(const PortSetup& setup) {
  rte_mempool* pool =
      rte_pktmbuf_pool_create("packets", setup.descriptors + 4095, RTE_MEMPOOL_CACHE_MAX_SIZE, 0,
                              setup.buffer_bytes + RTE_PKTMBUF_HEADROOM, SOCKET_ID_ANY);
  rte_eth_conf port = {};
  port.rxmode.mtu = setup.mtu;
  port.rxmode.offloads = setup.rx_offloads;
  port.txmode.offloads = setup.tx_offloads;
  Require(pool != nullptr && rte_eth_dev_configure(0, 1, 1, &port) == 0 &&
              rte_eth_rx_queue_setup(0, 0, setup.descriptors, SOCKET_ID_ANY, nullptr, pool) == 0 &&
              rte_eth_tx_queue_setup(0, 0, setup.descriptors, SOCKET_ID_ANY, nullptr) == 0 &&
              rte_eth_dev_start(0) == 0,
          "DPDK could not start its port");
  return pool;
}

}  // namespace nicd::bench
