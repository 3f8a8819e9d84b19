// The suite on the port NICD_RX_DEVICE, whose cable ends at the network device NICD_TX_NETDEV.
#include "tests/conformance/suite/conformance.h"

#include "tests/conformance/mlx5/model_rig.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

struct Cabling {
  std::string tx_netdev;
  std::string rx_device;
  std::string driver;
  std::string rx_mode;
  bool compress = false;
  Patience latency{2};  // The longest that a frame may take to arrive.
};

class CabledRig final : public Rig {
 public:
  explicit CabledRig(Cabling cabling) : cabling_(std::move(cabling)), wire_(cabling_.tx_netdev) {}

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device(cabling_.rx_device);
    spec.set_driver(cabling_.driver);
    spec.set_rx_mode(cabling_.rx_mode);
    return spec;
  }

  // AF_XDP sees only what the device's own filter lets in, so that is opened first.
  void Started(Daemon& daemon) override {
    const auto port = daemon.Call<v1::Interface>({"add-interface", cabling_.rx_device});
    daemon.Call<v1::RemoveInterfaceResponse>({"remove-interface", port.name()});
    kernel_.emplace(port.netdev());
  }

  Abilities abilities(const v1::Interface& port) const override {
    Abilities can = port.driver() == "mlx5" ? Mlx5Abilities(port.rx_mode(), cabling_.compress)
                                            : Abilities{.checksums = false, .mirrors = false};
    can.longest_frame = std::min<size_t>(can.longest_frame, port.mtu() + 14);
    return can;
  }

  void Offer(std::span<const Frame> frames) override {
    wire_.Send(frames);
    std::this_thread::sleep_for(cabling_.latency);
  }

  std::vector<Frame> TakeSent() override { return wire_.Take(); }
  std::optional<KernelCopies> CountKernelCopies() override { return kernel_->Count(); }

 private:
  const Cabling cabling_;
  const PacketSocket wire_;
  std::optional<KernelWatch> kernel_;
};

std::string Variable(const char* name, const char* otherwise = "") {
  return getenv(name) == nullptr ? otherwise : getenv(name);
}

std::vector<RigKind> Rigs() {
  const Cabling cabling = {
      Variable("NICD_TX_NETDEV"),       Variable("NICD_RX_DEVICE"),
      Variable("NICD_DRIVER"),          Variable("NICD_RX_MODE"),
      Variable("NICD_COMPRESS") == "1", Patience(std::stoi(Variable("NICD_LATENCY_MS", "2")))};
  if (cabling.tx_netdev.empty() || cabling.rx_device.empty()) return {};
  return {{"ports", [cabling] { return std::make_unique<CabledRig>(cabling); }}};
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Conformance);
INSTANTIATE_TEST_SUITE_P(Cabled, Conformance, testing::ValuesIn(Rigs()),
                         testing::PrintToStringParamName());

TEST(CabledRigOnVeth, CarriesFramesToAFlow) {
  if (geteuid() != 0 || !Network::Available())
    GTEST_SKIP() << "needs root: a network namespace and an XDP program";
  const Network network;
  CabledRig rig({.tx_netdev = Network::kFar, .rx_device = Network::kNear});
  Station nicd(rig);
  EXPECT_FALSE(nicd.can().mirrors);
  Tap& tap = nicd.Open("f", UdpFlow(12345));
  const std::vector<Frame> frames = Frames({}, 100);
  nicd.Send(Frames({.dst_port = 9}, 5));
  nicd.Send(frames);
  EXPECT_TRUE(Same(tap.Take(), frames));
}

}  // namespace
}  // namespace nicd::test
