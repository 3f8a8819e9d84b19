#include "tools/bench/common/eal.h"
#include "tools/bench/send/contender.h"

namespace nicd::bench {
namespace {

class Dpdk final : public Contender {
 public:
  Dpdk(const std::string& device_arguments, uint16_t burst, bool fast_free,
       const std::string& scratch)
      : burst_(burst) {
    StartEal(scratch, {"-a", "0000:51:00.0,dv_flow_en=0," + device_arguments});
    pool_ = StartPort(
        {.descriptors = 1024, .tx_offloads = fast_free ? RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE : 0});
  }
  // The model insists that devices are closed before it goes.
  ~Dpdk() override {
    static_cast<void>(rte_eth_dev_stop(0));
    rte_eth_dev_close(0);
    rte_eal_cleanup();
  }

 private:
  uint64_t Fill(uint32_t bytes) override {
    std::array<rte_mbuf*, kFill> packets;
    const uint64_t start = Ticks();
    for (uint32_t done = 0; done < kFill; done += burst_) {
      Require(rte_pktmbuf_alloc_bulk(pool_, packets.data(), burst_) == 0, "DPDK ran out of mbufs");
      for (uint16_t i = 0; i < burst_; ++i) packets[i]->pkt_len = packets[i]->data_len = bytes;
      Require(rte_eth_tx_burst(0, 0, packets.data(), burst_) == burst_, "DPDK's queue was full");
    }
    return Ticks() - start;
  }

  const uint16_t burst_;
  rte_mempool* pool_;
};

}  // namespace

std::unique_ptr<Role> MakeDpdk(const std::string& device_arguments, uint16_t burst, bool fast_free,
                               const std::string& scratch) {
  return std::make_unique<Dpdk>(device_arguments, burst, fast_free, scratch);
}

}  // namespace nicd::bench
