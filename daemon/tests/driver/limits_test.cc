// The stated limits can be reached, and one more is refused.
#include <sys/resource.h>

#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

constexpr char kSmall[] = "buffer_bytes: 0x40000 readers: 1 ";

void Flows(uint32_t count) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur < 4 * count + 200) GTEST_SKIP() << "needs ulimit -n " << 4 * count + 200;

  OnModel m;
  for (uint32_t i = 1; i <= count; ++i) Must(m.bed.AddFlow(absl::StrCat(i), kSmall + UdpFlow(i)));
  if (count == kMaxFlows) {
    EXPECT_TRUE(Says(m.bed.AddFlow("more", kSmall + UdpFlow(65000)), "limit of 4096 flows"));
  }
  Tap& last = m.bed.Attach(absl::StrCat(count));
  std::vector<Frame> frames;
  for (uint32_t port = 1; port <= count; ++port)
    frames.push_back(Frames({.dst_port = uint16_t(port)}, 1)[0]);
  m.sim.Receive(frames);
  m.bed.Settle();
  EXPECT_TRUE(Same(last.Take(), {frames.back()}));
  const v1::Stats stats = m.bed.Stats();
  for (const v1::FlowStats& flow : stats.flows())
    ASSERT_EQ(flow.received_packets(), 1) << flow.name();
}

TEST(Limits, AThousandFlows) { Flows(1024); }
TEST(Limits, AllFlows) { Flows(kMaxFlows); }

TEST(Limits, Rules) {
  OnModel m;
  Tap& tap = m.bed.Open("f", UdpFlow(1));
  // Each call saves the whole flow, so they go many at a time.
  v1::AddRulesRequest request;
  request.set_flow("f");
  for (uint32_t port = 2; port <= kMaxRulesPerFlow; ++port) {
    ParseInto(UdpRule(port), request.add_rules());
    if (port % 256 != 0) continue;
    Must(m.bed.api().Call(request));
    request.clear_rules();
  }
  EXPECT_TRUE(Says(m.bed.AddRule("f", UdpRule(65000)), "can have 16384"));
  std::vector<Frame> frames;
  for (uint16_t port = 1; port <= kMaxRulesPerFlow + 1; ++port)
    frames.push_back(Frames({.dst_port = port}, 1)[0]);
  m.bed.Send(frames);
  ASSERT_EQ(tap.packets.size(), kMaxRulesPerFlow);
  for (uint32_t i = 0; i < kMaxRulesPerFlow; ++i) ASSERT_EQ(tap.packets[i].last().rule, i + 1);
}

// A range's pieces have a mask each, and Linux gives its large groups to the first masks it sees.
TEST(Limits, AllRulesFitAfterAPortRange) {
  OnModel m;
  Must(m.bed.AddFlow("range", "rules {protocol: 'udp' dst_ports {first: 1000 last: 2000}}"));
  std::string rules;
  for (uint32_t i = 0; i < kMaxRulesPerFlow; ++i) absl::StrAppend(&rules, UdpFlow(3000 + i));
  Tap& tap = m.bed.Open("f", rules);
  m.bed.Send(Frames({.dst_port = 3000 + kMaxRulesPerFlow - 1}, 1));
  EXPECT_EQ(tap.packets.at(0).last().rule, kMaxRulesPerFlow);
}

// Nearly every entry of these rules has a mask of its own, which is the worst case.
TEST(Limits, AFullTableOnTheCardRefusesTheWholeRule) {
  OnModel m;
  Must(m.bed.AddFlow("f", UdpFlow(1)));
  for (int vlan = 1;; ++vlan) {
    ASSERT_LT(vlan, 200);
    const size_t before = m.sim.GetStats().live(nicsim::Object::kFlow);
    const auto id =
        m.bed.AddRule("f", absl::StrCat("protocol: 'udp' dst_ports {first: 1 last: 65534} "
                                        "src_ports {first: 1 last: 65534} vlan: ",
                                        vlan));
    if (id.ok()) continue;
    EXPECT_TRUE(Says(id, "no room for more rules"));
    EXPECT_EQ(m.sim.GetStats().live(nicsim::Object::kFlow), before);
    EXPECT_GE(before + 1800, 46820);
    break;
  }
}

TEST(Limits, ReadersAndQueues) {
  OnModel m;
  EXPECT_TRUE(Says(m.bed.AddFlow("f", UdpFlow(1) + "readers: 129"), "128 readers"));
  EXPECT_TRUE(Says(m.bed.AddFlow("f", UdpFlow(1) + "queues: 65"), "64 queues"));
  EXPECT_TRUE(Says(m.bed.AddFlow("f", UdpFlow(1) + "readers: 64"), "--buffer"));
  Must(m.bed.AddFlow("f", UdpFlow(12345) + "readers: 128 buffer_bytes: 0x700000"));
  std::vector<Tap*> taps;
  for (uint32_t i = 0; i < Queue::kMaxReaders; ++i) taps.push_back(&m.bed.Attach("f"));
  EXPECT_TRUE(Says(m.bed.FlowNamed("f").QuotaBlocks(0, 1 << 20), "no quota left"));
  for (int round = 0; round < 20; ++round) {
    const std::vector<Frame> frames = Frames({}, 30);
    m.bed.Send(frames);
    for (Tap* tap : taps) ASSERT_TRUE(Same(tap->Take(), frames));
  }
}

}  // namespace
}  // namespace nicd::test
