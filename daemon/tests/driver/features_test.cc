// What is particular to the mlx5 driver: modes, compression, time, drop counters and sleeping.
#include <thread>

#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

using nicsim::Card;
using nicsim::Fault;

TEST(Modes, AutoTakesTheFirstThatWorksAndSaysWhy) {
  const std::tuple<nicsim::Options, const char*, const char*> cases[] = {
      {{.card = Card::kCx4}, "legacy", "no striding RQ"},
      {{.card = Card::kCx4Lx}, "striding", "has striding RQs"},
      {{.card = Card::kCx5}, "striding", "has striding RQs"},
      {{.card = Card::kCx6Dx}, "striding", "has striding RQs"},
      {{.card = Card::kCx7}, "striding", "has striding RQs"},
      {{.without = nicsim::kStriding}, "legacy", "no striding RQ"},
      {{.without = nicsim::kRss}, "verbs", "no receive work queues"},
      {{.without = nicsim::kCqeV1}, "verbs", "CQE version 1"},
  };
  for (const auto& [card, mode, reason] : cases) {
    ModelRig rig({card});
    Testbed bed(rig);
    const v1::Interface interface = Must(bed.AddInterface());
    EXPECT_EQ(interface.rx_mode(), mode);
    EXPECT_TRUE(Says(interface.rx_mode_reason(), reason));
  }
}

TEST(Modes, OneThatTheCardLacksIsRefused) {
  const std::pair<ModelSetup, const char*> cases[] = {
      {{{.card = Card::kCx4}, "striding"}, "no striding RQ"},
      {{{.card = Card::kCx4Lx}, "striding-scatter"}, "ConnectX-5"},
      {{{.without = nicsim::kRss}, "legacy"}, "work queues"},
      {{{}, "fast"}, "is no --rx-mode"},
  };
  for (const auto& [setup, reason] : cases) {
    ModelRig rig(setup);
    EXPECT_TRUE(Says(Testbed(rig).AddInterface(), reason));
  }
}

TEST(Modes, EveryStrideWorksOrIsRefused) {
  const std::tuple<Card, const char*, uint32_t> shortest[] = {
      {Card::kCx4Lx, "striding", 64},
      {Card::kCx5, "striding", 64},
      {Card::kCx5, "striding-scatter", 2048},
      {Card::kCx5, "legacy", 512},
      {Card::kCx5, "verbs", 512}};
  const std::vector<Frame> frames = Frames({}, 300, 60, 9018);
  for (const auto& [card, mode, least] : shortest) {
    OnModel m({{.card = card}, mode});
    for (uint32_t stride = 64; stride <= 8192; stride *= 2) {
      SCOPED_TRACE(absl::StrCat(mode, " ", stride));
      const uint32_t bytes = card == Card::kCx4Lx ? std::max(stride << 12, 4U << 20) : 4 << 20;
      const auto flow = m.bed.AddFlow(
          "f", absl::StrCat(UdpFlow(12345), "stride_bytes: ", stride, " buffer_bytes: ", bytes));
      if (stride < least) {
        EXPECT_TRUE(Says(flow, "--stride"));
        continue;
      }
      ASSERT_TRUE(flow.ok()) << flow.status();
      Tap& tap = m.bed.Attach("f", 0, 8192);
      m.bed.Send(frames);
      EXPECT_TRUE(Same(tap.Take(), frames));
      m.bed.RemoveFlow("f");
    }
  }
}

TEST(Modes, AFrameBeyondTheScatterListIsOneCountedError) {
  for (const char* mode : {"legacy", "verbs"}) {
    OnModel m({{}, mode});
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    for (const size_t length : {10240, 10241, 60}) m.bed.Send(Frames({}, 1, length, length));
    EXPECT_EQ(tap.packets.size(), 2);
    EXPECT_EQ(tap.gaps, (std::vector<Gap>{{shm::GapReason::kReceiveError, 1, 1}}));
  }
}

TEST(Modes, TheEnvironmentCannotChangeTheCqeSize) {
  setenv("MLX5_CQE_SIZE", "128", 1);
  for (const ModelSetup& setup : EveryPath()) {
    OnModel m(setup);
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    const std::vector<Frame> frames = Frames({}, 700);
    m.bed.Send(frames);
    EXPECT_TRUE(Same(tap.Take(), frames)) << NameOf(setup);
  }
  unsetenv("MLX5_CQE_SIZE");
}

TEST(Compression, BlocksCrossTheCqsEndWithFillersAndExtraStrides) {
  std::vector<Frame> frames = Frames({}, 3000, 60, 700);
  for (size_t i = 0; i < frames.size(); i += 97) frames[i] = Frames({}, 1, 9018, 9018)[0];
  for (const char* mode : {"striding", "striding-scatter"}) {
    for (const auto& [block, extra] : {std::pair(2U, 0U), {9, 3}, {64, 0}, {64, 7}}) {
      OnModel m({{.max_block = block, .blocks_cross_ring_end = true, .extra_strides = extra},
                 mode,
                 true});
      Tap& tap = m.bed.Open("f", UdpFlow(12345));
      m.bed.Send(frames);
      EXPECT_TRUE(Same(tap.Take(), frames)) << mode << " " << block << " " << extra;
      if (extra != 0) continue;
      EXPECT_GT(m.sim.GetStats().compressed, frames.size() / 2);
      EXPECT_GT(m.sim.GetStats().fillers, 0);
    }
  }
}

TEST(Compression, IsLeftOffWithANoteWhereItIsNotSafe) {
  const std::pair<ModelSetup, bool> cases[] = {
      {{{.card = Card::kCx4Lx}, "striding", true}, false},
      {{{.card = Card::kCx4Lx}, "legacy", true}, true},
      {{{.without = nicsim::kCsumStridx}, "striding", true}, false},
      {{{.without = nicsim::kCompression}, "legacy", true}, false},
      {{{}, "verbs", true}, false},
  };
  for (const auto& [setup, compresses] : cases) {
    OnModel m(setup);
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    m.bed.Send(Frames({}, 20));
    EXPECT_EQ(tap.packets.size(), 20);
    EXPECT_EQ(m.sim.GetStats().blocks > 0, compresses);
    EXPECT_EQ(m.bed.Describe("f").notes().empty(), compresses);
  }
}

TEST(Time, FollowsTheCardsClockThroughStepsAndIdleness) {
  for (const char* mode : {"striding", "legacy", "verbs"}) {
    for (const uint32_t khz : {78'125, 156'250, 1'000'000, 2'000'000}) {
      OnModel m({{.clock_khz = khz}, mode});
      uint64_t now = 1'800'000'000 * kSecond;
      m.sim.SetClock(now);
      Tap& tap = m.bed.Open("f", UdpFlow(12345));
      const auto after = [&](Nanos wait) {
        m.sim.AdvanceClock(wait);
        now += wait;
        m.bed.Send(Frames({}, 1));
        const shm::Descriptor& packet = tap.packets.back().last();
        EXPECT_EQ(packet.flags & (shm::kTimeValid | shm::kTimeShared), shm::kTimeValid);
        EXPECT_NEAR(static_cast<Nanos>(packet.nanoseconds - now), 0, 1e6 / khz + 2)
            << mode << " at " << khz << " kHz after " << wait;
      };
      for (const Nanos wait : {Nanos{0}, Nanos{777}, 5 * kMillisecond, 400 * kMillisecond,
                               30 * 86400 * kSecond, Nanos{99}})
        after(wait);
      for (const Nanos step : {37 * kSecond, -3600 * kSecond}) {
        m.sim.SetClock(now += step);
        after(15 * kMillisecond);  // 2^20 ticks of the slowest clock, by which a step shows.
        after(1234);
      }
    }
  }
}

TEST(Time, IsMarkedSharedInABlockAndAbsentWithoutAClock) {
  const std::pair<ModelSetup, int> cases[] = {
      {{{}, "striding", true}, shm::kTimeShared},
      {{{.without = nicsim::kClockInfo}, "striding", true}, 0},
      {{{.without = nicsim::kClockInfo}, "striding"}, 0},
      {{{.without = nicsim::kClockInfo}, "verbs"}, 0}};
  for (const auto& [setup, flags] : cases) {
    OnModel m(setup);
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    m.bed.Send(Frames({}, 5));
    EXPECT_EQ(tap.packets.at(4).last().flags & (shm::kTimeValid | shm::kTimeShared), flags);
    EXPECT_EQ(tap.packets[4].last().nanoseconds != 0, flags != 0);
  }
}

TEST(Drops, AreCountedByLevelFromWhenTheInterfaceWasAdded) {
  OnModel m({{.faults = {{Fault::kPortDrops, 1000}}}});
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  m.sim.Inject({Fault::kPortDrops, 11});
  m.sim.Receive(Frames({}, 2000));  // With nobody polling.
  m.bed.Settle();
  const v1::Stats stats = m.bed.Stats();
  const uint64_t starved = stats.interfaces(0).dropped_out_of_buffer_packets();
  EXPECT_GT(starved, 0);
  EXPECT_EQ(starved + tap.packets.size(), 2000);
  EXPECT_EQ(stats.interfaces(0).dropped_port_packets(), 11);
  EXPECT_EQ(stats.flows(0).matched_packets(), 2000);

  // A device that returns counts from 0 again.
  for (const auto kind : {Fault::kDeviceFatal, Fault::kDeviceReturn}) {
    m.sim.Inject({kind});
    m.bed.Settle();
  }
  m.sim.Inject({Fault::kPortDrops, 5000});
  EXPECT_EQ(m.bed.Stats().interfaces(0).dropped_port_packets(), 5011);
  EXPECT_EQ(m.bed.Stats().interfaces(0).dropped_out_of_buffer_packets(), starved);
}

TEST(Drops, ThatCannotBeReadAreAbsentRatherThanZero) {
  OnModel m({{.without = nicsim::kDropCounters | nicsim::kFlowCounters}});
  m.bed.Open("f", UdpFlow(12345));
  const v1::Stats stats = m.bed.Stats();
  EXPECT_FALSE(stats.interfaces(0).has_dropped_port_packets());
  EXPECT_FALSE(stats.interfaces(0).has_dropped_out_of_buffer_packets());
  EXPECT_FALSE(stats.flows(0).has_matched_packets());
}

// For a daemon whose poller has a thread of its own.
bool Eventually(OnModel& m, const std::function<bool()>& condition) {
  for (const Nanos deadline = Now() + 20 * kSecond; Now() < deadline;) {
    if (condition()) return true;
    m.sim.Step();
    m.bed.loop().Step(kMillisecond);
  }
  return false;
}

TEST(Sleeping, EachPacketWakesThePollerAlsoAfterARepair) {
  for (const ModelSetup& setup : EveryPath()) {
    SCOPED_TRACE(NameOf(setup));
    OnModel m(setup);
    ASSERT_TRUE(m.bed.pollers().Start().ok());
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    for (const auto fault : {Fault::kRxFatal, Fault::kCqOverrun, Fault::kRxFatal}) {
      // More than four, where the arming's sequence number wraps.
      for (int i = 0; i < 6; ++i) {
        const uint64_t sleeps = m.bed.Stats().pollers(0).sleeps();
        ASSERT_TRUE(Eventually(m, [&] { return m.bed.Stats().pollers(0).sleeps() > sleeps + 1; }));
        m.sim.Receive(Frames({}, 2));
        // Nothing here sends the poller a command, which would wake it too.
        ASSERT_TRUE(Eventually(m, [&] { return tap.Drain(), tap.packets.size() == 2; }));
        tap.Take();
      }
      m.sim.Inject({fault});
      m.sim.Receive(Frames({}, 1));
      ASSERT_TRUE(Eventually(m, [&] { return tap.Drain(), !tap.gaps.empty(); }));
      tap.gaps.clear();
    }
    EXPECT_GT(m.sim.GetStats().cq_events, 4);
  }
}

// Frames must arrive between the driver's calls to show that no moment is without a rule.
TEST(Steering, NoFrameSlipsThroughWhileTheHashChanges) {
  OnModel m;
  std::string rules = "buffer_bytes: 0x400000 ";
  for (uint32_t port = 12300; port < 12500; ++port) rules += UdpFlow(port);
  const std::vector<Frame> frame = Frames({}, 1);
  for (int round = 0; round < 5; ++round) {
    Must(m.bed.AddFlow("f", rules));
    const uint64_t before = m.sim.GetStats().received;
    {
      const std::jthread sender([&](const std::stop_token& stop) {
        for (int i = 0; i < 1'000'000 && !stop.stop_requested(); ++i) {
          m.sim.Receive(frame);
          std::this_thread::yield();
        }
      });
      while (m.sim.GetStats().received == before) std::this_thread::yield();
      Must(m.bed.AddRule("f", "ethertype: 0x88b5"));
    }
    EXPECT_EQ(m.bed.Stats("f").matched_packets(), m.sim.GetStats().received - before);
    m.bed.RemoveFlow("f");
  }
  EXPECT_EQ(m.sim.GetStats().to_kernel, 0);
}

TEST(Steering, MulticastKeepsItsPriorityAndAMirrorLeavesTheKernelItsPackets) {
  OnModel m;
  m.bed.Open("group", "rules {dst_mac: '01:00:5e:7c:00:01'}");
  Tap& mirror = m.bed.Open("mirror", "mirror: true rules {all: true}");
  for (const nicsim::Rule& rule : m.sim.Rules()) EXPECT_FALSE(rule.multicast_table) << rule.match;
  m.bed.Send(Frames({.dst = "233.252.0.1"}, 2));
  m.bed.Send(Frames({.ethertype = 0x0806}, 3));
  EXPECT_EQ(mirror.packets.size(), 5);
  EXPECT_EQ(m.sim.GetStats().to_kernel, 3);
}

}  // namespace
}  // namespace nicd::test
