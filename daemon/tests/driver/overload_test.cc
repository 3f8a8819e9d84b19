// What the card drops for want of a buffer reaches the readers, in its place and with its count.
#include "daemon/drivers/mlx5/loss_ledger.h"
#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

using enum shm::GapReason;
using mlx5::LossLedger;
using nicsim::Fault;
using Gaps = std::vector<Gap>;

// The worker answers before the readers' wait is over, and the next frames come before either.
void Overload(OnModel& m, const std::vector<Frame>& flood, const std::vector<Frame>& next = {}) {
  m.sim.Receive(flood);
  while (m.bed.pollers().all().front()->Step(0)) continue;
  m.sim.Receive(next);
  m.bed.loop().Step();
  m.bed.Settle();
}

class Overloaded : public testing::TestWithParam<ModelSetup> {};
INSTANTIATE_TEST_SUITE_P(Paths, Overloaded, testing::ValuesIn(EveryPath()),
                         [](const auto& info) { return NameOf(info.param); });

TEST_P(Overloaded, IsOneExactGapWhereTheBuffersRanOutAndNoneForAnotherFlow) {
  OnModel m(GetParam());
  Tap& tap = m.bed.Open("f", UdpFlow(12345) + "buffer_bytes: 0x200000");
  Tap& other = m.bed.Open("g", UdpFlow(7));
  Gaps expected;
  for (int round = 0; round < 3; ++round) {
    const uint64_t dropped = m.sim.GetStats().out_of_buffer;
    const size_t before = tap.packets.size();
    Overload(m, Frames({}, 2000, 1400, 1400), Frames({}, 5));
    const uint64_t lost = m.sim.GetStats().out_of_buffer - dropped;
    expected.push_back({kNoBuffer, lost, before + 2000 - lost});
    EXPECT_EQ(tap.packets.size(), before + 2005 - lost);
  }
  EXPECT_EQ(tap.gaps, expected);
  EXPECT_EQ(other.gaps, Gaps{});
  EXPECT_EQ(m.bed.Stats("f").dropped_packets(), m.sim.GetStats().out_of_buffer);
}

TEST_P(Overloaded, BuffersThatWereJustEnoughAreNoGap) {
  OnModel m(GetParam());
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  const size_t taken = m.rig.Offer(Frames({}, 5000, 1400, 1400));
  m.sim.Inject({Fault::kOutOfBuffer, 9});  // Another program's.
  m.bed.Settle();
  EXPECT_EQ(m.bed.FlowNamed("f").queues()[0]->doubts(), 1);
  EXPECT_EQ(tap.packets.size(), taken);
  EXPECT_EQ(tap.gaps, Gaps{});
}

TEST(Overload, WithoutAFlowCounterHasNoCount) {
  for (const uint32_t without : {0U, uint32_t{nicsim::kDropCounters}}) {
    OnModel m({{.without = nicsim::kFlowCounters | without}});
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    Overload(m, Frames({}, 2000), Frames({}, 5));
    EXPECT_EQ(tap.gaps, (Gaps{{kOverrun, 0, tap.packets.size() - 5}}));
  }
}

TEST(Overload, OfOneQueueIsCountedAndOfSeveralIsNot) {
  OnModel m;
  Must(m.bed.AddFlow("f", UdpFlow(12345) + "queues: 2"));
  const std::array taps = {&m.bed.Attach("f", 0), &m.bed.Attach("f", 1)};
  Overload(m, Frames({}, 2000));
  const size_t busy = taps[0]->packets.empty() ? 1 : 0;
  const size_t kept = taps[busy]->packets.size();
  EXPECT_EQ(std::exchange(taps[busy]->gaps, {}), (Gaps{{kNoBuffer, 2000 - kept, kept}}));
  EXPECT_EQ(taps[1 - busy]->gaps, Gaps{});

  std::vector<Frame> spread;
  for (uint16_t port = 1; port <= 4000; ++port) spread.push_back(Frames({.src_port = port}, 1)[0]);
  Overload(m, spread);
  for (const Tap* tap : taps) EXPECT_EQ(tap->gaps, (Gaps{{kOverrun, 0, tap->packets.size()}}));
}

TEST(Overload, AfterAResetDoesNotCountWhatTheResetLost) {
  OnModel m;
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  m.sim.Inject({Fault::kRxFatal});
  m.sim.Receive(Frames({}, 20));
  m.bed.Settle();
  Overload(m, Frames({}, 2000));
  EXPECT_EQ(tap.gaps, (Gaps{{kQueueReset, 0, 0},
                            {kNoBuffer, 2000 - tap.packets.size(), tap.packets.size()}}));
}

TEST(Overload, ThePortsOwnDropsMayBeAnyFlowsButNotALaterOnes) {
  OnModel m;
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  m.sim.Inject({Fault::kPortDrops, 3});
  Tap& later = m.bed.Open("g", UdpFlow(7));
  m.bed.Settle();
  EXPECT_EQ(tap.gaps, (Gaps{{kOverrun, 0, 0}}));
  EXPECT_EQ(later.gaps, Gaps{});
}

TEST(LossLedger, UnderTrafficTakesThePortsCountIfOnlyOneFlowCanHaveLostThem) {
  EXPECT_EQ(LossLedger().Judge({{{90, 130}}, 100, true}), 100);
  EXPECT_EQ(LossLedger().Judge({{{90, 130}}, 100, false}), std::nullopt);
  EXPECT_EQ(LossLedger().Judge({{{90, 130}}, 500, true}), std::nullopt);
  EXPECT_EQ(LossLedger().Judge({{{90, 130}}, std::nullopt, true}), std::nullopt);
  EXPECT_EQ(LossLedger().Judge({{{-20, 20}}, 0, false}), 0);
}

TEST(LossLedger, AnOldReadingOfThePortIsMadeUpLater) {
  LossLedger ledger;
  EXPECT_EQ(ledger.Judge({{{90, 130}}, 0, true}), 90);
  EXPECT_EQ(ledger.Judge({{{80, 120}}, 10, true}), 10);
  EXPECT_EQ(ledger.Judge({{{100, 100}}, 0, true}), 0);
}

TEST(LossLedger, CountsAgainOnceItKnowsHowLargeAnUncountedLossWas) {
  LossLedger ledger;
  EXPECT_EQ(ledger.Judge({{{90, 130}}, std::nullopt, true}), std::nullopt);
  ledger.Narrow({100, 100});
  EXPECT_EQ(ledger.Judge({{{100, 100}}, 0, true}), 0);
  EXPECT_EQ(ledger.Judge({{{150, 150}}, std::nullopt, true}), 50);
}

TEST(LossLedger, NeverCountsWhatALossOfUnknownSizeMayHaveCovered) {
  LossLedger ledger;
  EXPECT_EQ(ledger.Judge({{{90, 130}}, std::nullopt, true}), std::nullopt);
  EXPECT_FALSE(ledger.ProvesLoss({130, 130}));
  EXPECT_EQ(ledger.Judge({{{150, 150}}, std::nullopt, true}), std::nullopt);
  EXPECT_EQ(ledger.Judge({{{160, 160}}, std::nullopt, true}), 10);
}

}  // namespace
}  // namespace nicd::test
