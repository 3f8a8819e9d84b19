// The suite on the port NICD_RX_DEVICE, with frames sent from the network device NICD_TX_NETDEV.
#include "tests/conformance/suite/conformance.h"

#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include "daemon/verbs/devices.h"
#include "tests/support/files.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

using Clock = std::chrono::steady_clock;

struct Cabling {
  std::string tx_netdev;
  std::string rx_device;
  std::string rx_mode;
  bool compress = false;
};

class CabledRig final : public Rig {
 public:
  explicit CabledRig(Cabling cabling)
      : cabling_(std::move(cabling)),
        wire_(Checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "a packet socket")) {
    verbs::PrepareLibrary();
    const sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_ifindex = static_cast<int>(if_nametoindex(cabling_.tx_netdev.c_str()))};
    if (address.sll_ifindex == 0)
      throw std::runtime_error("there is no network device " + cabling_.tx_netdev);
    Checked(bind(wire_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    can_ = AbilitiesOf(Must(Testbed(*this).AddInterface()));
  }

  Abilities abilities() const override { return can_; }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device(cabling_.rx_device);
    spec.set_rx_mode(cabling_.rx_mode);
    return spec;
  }

  // A wire does not push back, so a burst must fit what the smallest pool has posted.
  size_t Offer(std::span<const Frame> frames) override {
    constexpr size_t kBurst = 8;
    frames = frames.first(std::min(frames.size(), kBurst));
    for (const Frame& frame : frames)
      Checked(send(wire_.get(), frame.data(), frame.size(), 0), "send (are both MTUs 9100?)");
    arrived_by_ = Clock::now() + std::chrono::milliseconds(2);
    return frames.size();
  }

  bool Step() override {
    if (Clock::now() >= arrived_by_) return false;
    std::this_thread::sleep_until(arrived_by_);
    return true;
  }

 private:
  Abilities AbilitiesOf(const v1::Interface& port) const {
    if (port.driver() != "mlx5") return {.checksums = false, .mirrors = false};
    const bool direct = port.rx_mode() != "verbs";
    return {.compress = cabling_.compress,
            .chains = port.rx_mode() != "striding",
            .types = direct,
            .checksums = direct,
            .hashes = direct && !cabling_.compress};
  }

  const Cabling cabling_;
  const shm::Fd wire_;
  Abilities can_;
  Clock::time_point arrived_by_;
};

std::string Variable(const char* name) { return getenv(name) == nullptr ? "" : getenv(name); }

std::vector<RigKind> Rigs() {
  const Cabling cabling = {Variable("NICD_TX_NETDEV"), Variable("NICD_RX_DEVICE"),
                           Variable("NICD_RX_MODE"), Variable("NICD_COMPRESS") == "1"};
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
  EXPECT_FALSE(rig.abilities().mirrors);
  Testbed bed(rig);
  Must(bed.AddInterface());
  Tap& tap = bed.Open("f", UdpFlow(12345));
  const std::vector<Frame> frames = Frames({}, 100);
  bed.Send(Frames({.dst_port = 9}, 5));
  bed.Send(frames);
  EXPECT_TRUE(Same(tap.Take(), frames));
}

}  // namespace
}  // namespace nicd::test
