// The suite on a veth pair, with the program in the driver and in the stack.
#include "tests/conformance/suite/conformance.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <unistd.h>

#include <random>

#include "daemon/drivers/software/parse.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

class VethRig final : public Rig {
 public:
  explicit VethRig(std::string rx_mode) : rx_mode_(std::move(rx_mode)) {
    for (const char* device : {Network::kNear, Network::kFar}) {
      Network::Ip({"link", "set", device, "mtu", "9100"});
    }
  }

  Abilities abilities() const override { return {.checksums = false, .mirrors = false}; }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device(Network::kNear);
    spec.set_rx_mode(rx_mode_);
    return spec;
  }

  // The kernel receives a frame before its send returns.
  size_t Offer(std::span<const Frame> frames) override {
    constexpr size_t kRoomInVeth = 128;
    frames = frames.first(std::min(frames.size(), kRoomInVeth));
    for (const Frame& frame : frames) network_.Send(frame);
    return frames.size();
  }

  bool Step() override { return false; }

 private:
  Network network_;
  const std::string rx_mode_;
};

class NeedsRoot final : public testing::Environment {
  void SetUp() override {
    if (geteuid() != 0 || !Network::Available()) {
      GTEST_SKIP() << "needs root: a network namespace and an XDP program";
    }
  }
};
const auto* const kNeedsRoot = testing::AddGlobalTestEnvironment(new NeedsRoot);

RigKind Kind(const std::string& rx_mode) {
  return {rx_mode, [rx_mode] { return std::make_unique<VethRig>(rx_mode); }};
}

INSTANTIATE_TEST_SUITE_P(Veth, Conformance, testing::Values(Kind("native"), Kind("generic")),
                         testing::PrintToStringParamName());

// Up to five tags, IPv4 options or up to nine IPv6 extension headers; some damaged or cut short.
Frame AwkwardFrame(std::mt19937& random) {
  const bool ipv6 = random() % 2 == 0;
  const Headers headers = {.vlans = std::vector<uint16_t>(random() % 6, 7),
                           .dst = ipv6 ? "2001:db8::9" : "192.0.2.9",
                           .protocol = random() % 2 == 0 ? kUdp : kTcp};
  Frame frame = FrameBuilder(headers).Numbered(random(), 120);
  const size_t ip = 14 + 4 * headers.vlans.size();
  for (uint32_t extras = random() % 10; extras > 0; --extras) {
    if (ipv6) {
      Frame extension(8 + random() % 2 * 8);
      const uint8_t kind = std::array<uint8_t, 7>{0, 0, 43, 43, 60, 60, 44}[random() % 7];
      extension[0] = std::exchange(frame[ip + 6], kind);
      extension[1] = extension.size() / 8 - 1;
      frame.insert(frame.begin() + ip + 40, extension.begin(), extension.end());
    } else {
      ++frame[ip];
      frame.insert(frame.begin() + ip + 20, 4, 1);
    }
  }
  if (random() % 4 == 0) frame[ip + random() % 48] = random();
  if (random() % 4 == 0) frame.resize(ip + 8 + random() % (frame.size() - ip - 8));
  return frame;
}

TEST(XdpProgram, SplitsAwkwardFramesAsTheStageWould) {
  VethRig rig("native");
  Testbed bed(rig);
  Must(bed.AddInterface());
  Tap& tap = bed.Open("f", UdpFlow(12345) + "rules {protocol: 'tcp' dst_ports {first: 12345}}");
  const shm::Fd kernel(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0));
  const sockaddr_ll near = {.sll_family = AF_PACKET,
                            .sll_protocol = htons(ETH_P_ALL),
                            .sll_ifindex = static_cast<int>(if_nametoindex(Network::kNear))};
  ASSERT_EQ(bind(kernel.get(), reinterpret_cast<const sockaddr*>(&near), sizeof near), 0);
  const auto reached_kernel = [&] {
    bool reached = false;
    sockaddr_ll from = {};
    socklen_t length = sizeof from;
    while (recvfrom(kernel.get(), nullptr, 0, 0, reinterpret_cast<sockaddr*>(&from), &length) ==
           0) {
      reached |= from.sll_pkttype != PACKET_OUTGOING;
    }
    return reached;
  };

  std::mt19937 random(1);
  int matches = 0;
  for (int i = 0; i < 3000; ++i) {
    const Frame frame = AwkwardFrame(random);
    software::Parsed parsed;
    software::Parse(frame.data(), frame.size(), parsed);
    const bool match = parsed.key.dst_port == 12345;
    matches += match;
    bed.Send({&frame, 1});
    ASSERT_EQ(tap.Take().size(), size_t{match}) << "frame " << i;
    ASSERT_EQ(reached_kernel(), !match) << "frame " << i;
  }
  EXPECT_GT(matches, 1000);
  EXPECT_LT(matches, 2500);
}

}  // namespace
}  // namespace nicd::test
