// Holds the XDP program's parser to the software stage's.
#include <random>

#include "daemon/drivers/software/parse.h"
#include "tests/conformance/xdp/veth_rig.h"
#include "tests/support/checks.h"

namespace nicd::test {
namespace {

const auto* const kNeedsRoot = testing::AddGlobalTestEnvironment(new NeedsRoot);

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
