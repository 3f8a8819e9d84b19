// DPDK's memif. Only its client can be zero-copy, so the client is tried on either side.
#include "tools/bench/common/eal.h"
#include "tools/bench/hop/workload.h"

namespace nicd::bench {
namespace {

constexpr uint16_t kBurst = 64;

class Side final : public Role {
 public:
  Side(bool sends, bool client, bool zero_copy, uint32_t buffer_bytes, const std::string& scratch,
       const std::string& socket)
      : sends_(sends), client_(client), setup_{.buffer_bytes = buffer_bytes} {
    const std::string role = !client ? "server" : zero_copy ? "client,zero-copy=yes" : "client";
    StartEal(scratch, {"--no-pci", "--single-file-segments",
                       absl::StrCat("--vdev=net_memif,rsize=10,socket-abstract=no,socket=", socket,
                                    ",bsize=", buffer_bytes, ",role=", role)});
    if (!client) pool_ = StartPort(setup_);
  }

  // The first order, for no packets, connects.
  Outcome Round(const Order& order) override {
    if (client_ && pool_ == nullptr) pool_ = StartPort(setup_);
    for (rte_eth_link link = {}; rte_eth_link_get_nowait(0, &link) == 0 && link.link_status == 0;)
      usleep(1000);
    return sends_ ? Send(order) : Receive(order);
  }

 private:
  Outcome Send(const Order order) {
    for (uint64_t sent = 0; sent < order.packets; sent += kBurst) {
      Require(rte_pktmbuf_alloc_bulk(pool_, burst_.data(), kBurst) == 0,
              "memif ran out of buffers");
      for (uint32_t i = 0; i < kBurst; ++i) {
        WritePayload(rte_pktmbuf_mtod(burst_[i], void*), order.bytes, sent + i,
                     rte_pktmbuf_mtod(burst_[(i + kPrefetchDistance) % kBurst], void*));
        burst_[i]->pkt_len = burst_[i]->data_len = LengthOf(sent + i, order.bytes);
      }
      for (uint16_t taken = 0; taken < kBurst;)
        taken += rte_eth_tx_burst(0, 0, &burst_[taken], kBurst - taken);
    }
    return {};
  }

  Outcome Receive(const Order& order) {
    Tally tally(order);
    while (!tally.done()) {
      const uint16_t count = rte_eth_rx_burst(0, 0, burst_.data(), kBurst);
      tally.Take(
          count, [&](uint32_t i) { return burst_[i]->pkt_len; },
          [&](uint32_t i) { return rte_pktmbuf_mtod(burst_[i], void*); });
      rte_pktmbuf_free_bulk(burst_.data(), count);
    }
    return tally.Finish();
  }

  const bool sends_;
  const bool client_;
  const PortSetup setup_;
  rte_mempool* pool_ = nullptr;
  std::array<rte_mbuf*, kBurst> burst_ = {};
};

}  // namespace

Pair Memif(ZeroCopy side, uint32_t buffer_bytes, const std::string& scratch) {
  const std::string socket =
      absl::StrCat(scratch, "/memif", static_cast<int>(side), "-", buffer_bytes);
  const auto make = [=](bool sends) -> RoleMaker {
    const bool client = sends == (side == ZeroCopy::kSender);
    return [=] {
      return std::make_unique<Side>(sends, client, side != ZeroCopy::kNeither, buffer_bytes,
                                    scratch, socket);
    };
  };
  return {make(true), make(false)};
}

}  // namespace nicd::bench
