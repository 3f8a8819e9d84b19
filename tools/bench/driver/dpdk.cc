#include "tools/bench/common/eal.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/driver/contender.h"

namespace nicd::bench {
namespace {

constexpr uint16_t kBurst = 64;  // The most that its vector path takes at once.

class Dpdk final : public Contender {
 public:
  Dpdk(const std::string& device_arguments, uint32_t bytes, const std::string& scratch) {
    StartEal(scratch, {"-a", "0000:51:00.0,dv_flow_en=0,rxqs_min_mprq=1," + device_arguments});
    // Checksum flags are on, as ours always are. Timestamps are not: they would end compression.
    PortSetup setup = {.rx_offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM};
    if (bytes > setup.buffer_bytes) {
      // In a striding queue it counts strides, of which such a frame takes five.
      const uint16_t descriptors = device_arguments.starts_with("mprq_en=1") ? 4096 : 1024;
      setup = {descriptors, 9216, 9000, setup.rx_offloads};
    }
    StartPort(setup);
    Require(rte_eth_promiscuous_enable(0) == 0, "DPDK could not make its port promiscuous");
  }
  // The model insists that devices are closed before it goes.
  ~Dpdk() override {
    static_cast<void>(rte_eth_dev_stop(0));
    rte_eth_dev_close(0);
    rte_eal_cleanup();
  }

 private:
  void Poll(uint32_t packets) override {
    std::array<rte_mbuf*, kBurst> burst;
    for (uint32_t received = 0, idle = 0; received < packets && idle < 1000;) {
      const uint16_t count = rte_eth_rx_burst(0, 0, burst.data(), kBurst);
      rte_pktmbuf_free_bulk(burst.data(), count);
      received += count;
      idle += count == 0 ? 1 : 0;
    }
  }

  // From the driver's own count, so that the timed loop need not add up lengths.
  uint64_t Check() override {
    rte_eth_stats stats = {};
    rte_eth_stats_get(0, &stats);
    return stats.ibytes - std::exchange(bytes_, stats.ibytes);
  }

  Seen Receive(uint32_t packets) override {
    std::array<rte_mbuf*, kBurst> burst;
    Seen seen;
    for (uint32_t idle = 0; seen.packets < packets && idle < 1000;) {
      const uint16_t count = rte_eth_rx_burst(0, 0, burst.data(), kBurst);
      for (uint16_t i = 0; i < count; ++i)
        seen.Read(rte_pktmbuf_mtod(burst[i], void*), rte_pktmbuf_data_len(burst[i]));
      rte_pktmbuf_free_bulk(burst.data(), count);
      seen.packets += count;
      idle += count == 0 ? 1 : 0;
    }
    return seen;
  }

  void Idle() override {
    std::array<rte_mbuf*, kBurst> burst;
    Require(rte_eth_rx_burst(0, 0, burst.data(), kBurst) == 0, "a packet came late");
  }

  void EndRound() override { Check(); }

  uint64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Role> MakeDpdk(const std::string& device_arguments, uint32_t bytes,
                               const std::string& scratch) {
  return std::make_unique<Dpdk>(device_arguments, bytes, scratch);
}

}  // namespace nicd::bench
