// The suite on a veth pair, with the program in the driver and in the stack.
#include "tests/conformance/suite/conformance.h"

#include <unistd.h>

#include <random>

#include "daemon/drivers/software/parse.h"
#include "tests/conformance/packet_socket.h"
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

  Abilities abilities(const v1::Interface&) const override {
    return {.checksums = false, .mirrors = false, .service_tags = true};
  }

  v1::InterfaceSpec Interface() const override {
    v1::InterfaceSpec spec;
    spec.set_device(Network::kNear);
    spec.set_rx_mode(rx_mode_);
    return spec;
  }

  // The kernel receives a frame before its send returns.
  void Offer(std::span<const Frame> frames) override { wire_.Send(frames); }

  // The kernel's IPv6 announces its multicast groups.
  std::vector<Frame> TakeSent() override {
    std::vector<Frame> frames = wire_.Take();
    std::erase_if(frames, [](const Frame& frame) { return frame[0] == 0x33; });
    return frames;
  }

 private:
  Network network_;
  PacketSocket wire_{Network::kFar};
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
  Station nicd(rig);
  Tap& tap = nicd.Open("f", UdpFlow(12345) + "rules {protocol: 'tcp' dst_ports {first: 12345}}");
  const PacketSocket kernel(Network::kNear);

  std::mt19937 random(1);
  int matches = 0;
  for (int i = 0; i < 3000; ++i) {
    const Frame frame = AwkwardFrame(random);
    software::Parsed parsed;
    software::Parse(frame.data(), frame.size(), parsed);
    const bool match = parsed.key.dst_port == 12345;
    matches += match;
    nicd.Send({&frame, 1});
    ASSERT_EQ(tap.Take().size(), size_t{match}) << "frame " << i;
    ASSERT_EQ(kernel.Take().size(), size_t{!match}) << "frame " << i;
  }
  EXPECT_GT(matches, 1000);
  EXPECT_LT(matches, 2500);
}

}  // namespace
}  // namespace nicd::test
