// Where Linux behaves otherwise than a reader of the verbs manual would expect.
#include "daemon/drivers/mlx5/card.h"
#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using shm::GapReason;

testing::AssertionResult Receives(OnModel& m, Tap& tap, int port = 0) {
  const std::vector<Frame> frames = Frames({}, 5);
  tap.Take();
  m.sim.Receive(frames, port);
  m.bed.Settle();
  return Same(tap.Take(), frames);
}

TEST(Link, ALossThatRaisesNoEventIsShownAndReachesReaders) {
  OnModel m({{.faults = {{Fault::kLateAttach}}}});
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  m.sim.Inject({Fault::kLinkDown});
  m.bed.Settle();  // Nobody has asked for the state yet.
  EXPECT_EQ(tap.gaps, (std::vector<Gap>{{GapReason::kLinkDown, 0, 0}}));
  EXPECT_EQ(m.bed.Interface().state(), "down");
  m.sim.Inject({Fault::kLinkUp});
  EXPECT_EQ(m.bed.Interface().state(), "up");  // Before the event has been read.
  m.bed.Settle();
  EXPECT_EQ(m.bed.Stats().interfaces(0).link_downs(), 1);
}

TEST(Link, AShortLossCountsOnceWithOrWithoutItsEvent) {
  for (const bool announced : {false, true}) {
    OnModel m;
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    if (!announced) m.sim.Inject({Fault::kLateAttach});
    m.sim.Inject({Fault::kLinkDown});
    m.sim.Inject({Fault::kLinkUp});
    EXPECT_EQ(m.bed.Stats().interfaces(0).link_downs(), 1);
    m.bed.Settle();
    EXPECT_EQ(m.bed.Stats().interfaces(0).link_downs(), 1);
    EXPECT_EQ(tap.gaps.size(), 1);
  }
}

TEST(Netdev, IsFollowedThroughARename) {
  OnModel m;
  m.sim.Inject({Fault::kRename, 7});
  m.sim.Inject({Fault::kPortDrops, 5});
  const v1::Interface interface = m.bed.Interface();
  EXPECT_EQ(interface.netdev(), "eth7");
  EXPECT_EQ(interface.mac(), "02:00:00:00:51:00");
  EXPECT_EQ(interface.mtu(), 9000);
  EXPECT_EQ(m.bed.Stats().interfaces(0).dropped_port_packets(), 5);
}

absl::StatusOr<v1::Interface> Add(Testbed& bed, const std::string& device) {
  v1::AddInterfaceRequest request;
  request.mutable_spec()->set_device(device);
  return bed.api().Call(request);
}

TEST(Bond, AnswersToTheNamesOfBothMembersAndSumsTheirDrops) {
  for (const char* name : {"mlx5_bond_0", "bond0", "nicsim0", "nicsim1", "0000:51:00.1"}) {
    ModelRig rig({{.ports = 2, .faults = {{Fault::kBond}}}});
    Testbed bed(rig);
    const v1::Interface interface = Must(Add(bed, name));
    EXPECT_EQ(interface.device(), "mlx5_bond_0");
    EXPECT_EQ(interface.netdev(), "bond0");
    EXPECT_EQ(interface.mac(), "02:00:00:00:51:b0");
    for (const int port : {0, 1})
      rig.sim.Inject({.kind = Fault::kPortDrops, .value = 3, .port = port});
    EXPECT_EQ(bed.Stats().interfaces(0).dropped_port_packets(), 6);
  }
}

TEST(Bond, TakesOverTheSecondPortsFlowsAndGivesThemBack) {
  ModelRig rig({{.ports = 2}});
  Testbed bed(rig);
  Must(Add(bed, "mlx5_1"));
  Tap& tap = bed.Open("f", UdpFlow(12345));
  for (const auto& [change, packets] : {std::pair(Fault::kBond, 2), {Fault::kUnbond, 1}}) {
    rig.sim.Inject({change});
    bed.Settle();
    ASSERT_EQ(bed.Describe("f").state_reason(), "");
    for (const int port : {0, 1}) rig.sim.Receive(Frames({}, 1), port);
    bed.Settle();
    EXPECT_EQ(tap.Take().size(), packets);
  }
  EXPECT_EQ(bed.Interface().netdev(), "nicsim1");
}

TEST(Switchdev, TheUplinkIsTheDefaultWhereverItComes) {
  for (const std::string name : {"", "mlx5_0", "0000:51:00.0", "nicsim0"}) {
    ModelRig rig({{.function = nicsim::Function::kSwitchdev}});
    Testbed bed(rig);
    if (!name.empty()) Must(Add(bed, name));
    Tap& tap = bed.Open("f", UdpFlow(12345));
    EXPECT_EQ(bed.Interface().spec().port(), 3);
    EXPECT_EQ(bed.Interface().netdev(), "nicsim0");
    EXPECT_EQ(bed.Interface().mtu(), 9000);
    bed.Send(Frames({}, 3));
    EXPECT_EQ(tap.packets.size(), 3);
  }
}

TEST(Counters, OutOfBufferIsReadOftenEnoughThatNoWrapIsMissed) {
  OnModel m({{.faults = {{Fault::kOutOfBuffer, 0xffff'fff0}}}});
  for (int i = 0; i < 3; ++i) {
    m.sim.Inject({Fault::kOutOfBuffer, 3'000'000'000});
    m.bed.Settle();
  }
  EXPECT_EQ(m.bed.Stats().interfaces(0).dropped_out_of_buffer_packets(), 9'000'000'000);
}

TEST(Counters, AFlowKeepsItsMatchedCountWhileItHasNoRule) {
  OnModel m;
  m.bed.Open("f", UdpFlow(12345));
  m.bed.Send(Frames({}, 3));
  m.bed.RemoveRule("f", 1);
  EXPECT_EQ(m.bed.Stats().flows(0).matched_packets(), 3);
  Must(m.bed.AddRule("f", UdpRule(12345)));
  m.bed.Send(Frames({}, 2));
  EXPECT_EQ(m.bed.Stats().flows(0).matched_packets(), 5);
}

TEST(Twins, OfAnotherDaemonAreRefusedWhateverTheirIds) {
  OnModel m;
  Tap& tap = m.bed.Open("theirs", UdpFlow(12345) + UdpFlow(2));
  Testbed other(m.rig);
  Must(other.AddInterface());
  EXPECT_TRUE(Says(other.AddFlow("same-id", UdpFlow(12345)), "another program"));
  EXPECT_TRUE(Says(other.AddFlow("other-id", UdpFlow(2)), "another program"));
  EXPECT_TRUE(other.AddFlow("apart", UdpFlow(3)).ok());
  EXPECT_TRUE(Receives(m, tap));
}

TEST(Mirror, TellsTheIdsOf254RulesAndNeverAWrongOne) {
  OnModel m;
  std::string rules = "mirror: true ";
  for (uint32_t port = 1; port <= 256; ++port) rules += UdpFlow(port);
  m.bed.Open("above", "mirror: true rules {all: true}");
  Tap& tap = m.bed.Open("m", rules);
  const auto id_of = [&](uint16_t port) {
    m.bed.Send(Frames({.dst_port = port}, 1));
    const shm::Descriptor& packet = tap.packets.back().last();
    EXPECT_EQ((packet.flags & shm::kRuleValid) != 0, packet.rule != 0);
    return packet.rule;
  };
  EXPECT_EQ(id_of(254), 254);
  EXPECT_EQ(id_of(255), 0);
  EXPECT_TRUE(Says(m.bed.Describe("m").notes(0), "2 rule(s) carry no rule id"));

  m.sim.Receive(Frames({.dst_port = 9}, 1));  // Not yet polled when its rule's slot is reused.
  m.bed.RemoveRule("m", 9);
  EXPECT_EQ(Must(m.bed.AddRule("m", UdpRule(1000))), 257);
  m.bed.Settle();
  EXPECT_EQ(tap.packets.back().last().rule, 9);
  EXPECT_EQ(id_of(1000), 257);
  EXPECT_EQ(m.sim.GetStats().marked, 0);
}

TEST(Mirror, TakesEveryVlanAndSaysWhichRulesDependOnTheCardsOrder) {
  OnModel m;
  std::string rules = "mirror: true queues: 2 ";
  for (int vlan = 0; vlan < 4096; ++vlan) absl::StrAppend(&rules, "rules {vlan: ", vlan, "} ");
  const v1::Flow flow = Must(m.bed.AddFlow("m", rules));
  EXPECT_TRUE(Says(flow.notes(1), "3840 rule(s) may come unhashed"));
}

TEST(Mirror, TakesTheMostRulesOverSeveralQueues) {
  for (const bool ports : {false, true}) {
    OnModel m;
    std::string rules = "mirror: true queues: 2 ";
    for (int i = 1; i <= 16384; ++i) {
      rules +=
          ports ? absl::StrCat("rules {protocol: 'udp' dst_ports {first: ", i, " last: ", i, "}} ")
                : absl::StrCat("rules {dst: '10.0.", i / 256, ".", i % 256, "'} ");
    }
    EXPECT_EQ(Must(m.bed.AddFlow("m", rules)).spec().hash_addresses(), !ports);
  }
}

TEST(Patterns, WithoutIpCoversEveryOtherEthertype) {
  const std::vector<Pattern> patterns = WithoutIp({});
  for (uint32_t type = 0; type <= 0xffff; ++type) {
    const bool matched = std::ranges::any_of(patterns, [type](const Pattern& pattern) {
      return (type & pattern.mask.ethertype) == pattern.value.ethertype;
    });
    ASSERT_EQ(matched, type != 0x0800 && type != 0x86dd) << type;
  }
}

TEST(Clock, ACardThatStampsOnlyInRealTimeReceivesWithoutTime) {
  for (const char* mode : {"striding", "verbs"}) {
    OnModel m({{.without = nicsim::kFreeRunningClock}, mode});
    Tap& tap = m.bed.Open("f", UdpFlow(12345));
    m.bed.Send(Frames({}, 1));
    EXPECT_EQ(tap.packets.at(0).last().flags & shm::kTimeValid, 0);
  }
}

TEST(Strides, AreNoShorterThanACacheLine) {
  mlx5::Capabilities can = {
      .striding = mlx5dv_striding_rq_caps{6, 13, 9, 16}, .max_wqes = 32768, .max_cqes = 1 << 22};
  for (const uint32_t line : {64, 128}) {
    can.cache_line_bytes = line;
    for (const uint32_t asked : {0, 64}) {
      FlowOptions options = {.pool_bytes = 1 << 20};
      options.spec.set_stride_bytes(asked);
      EXPECT_EQ(Must(ChooseLayout(can, mlx5::RxMode::kStriding, options, 1522)).stride_bytes, line);
    }
  }
}

TEST(Tuning, EachFeatureIsAskedForOrDoneWithout) {
  constexpr uint32_t kAll = nicsim::kRelaxedOrdering | nicsim::kDelayDrop | nicsim::kEndPadding;
  for (const ModelSetup& path : EveryPath()) {
    for (const bool has : {true, false}) {
      ModelSetup setup = path;
      setup.card.without |= has ? 0 : kAll;
      const bool wqs = path.card.without == 0;
      SCOPED_TRACE(NameOf(setup));
      OnModel m(setup);
      Tap& tap = m.bed.Open("f", UdpFlow(12345) + "delay_drop: true end_padding: true");
      m.bed.Open("plain", UdpFlow(1));
      const std::vector<Frame> frames = Frames({}, 300, 60, 5000);
      m.bed.Send(frames);
      EXPECT_TRUE(Same(tap.Take(), frames));
      const nicsim::Stats stats = m.sim.GetStats();
      EXPECT_EQ(stats.relaxed_regions, has ? 2 : 0);
      EXPECT_EQ(stats.delay_drop_queues, has && wqs);
      EXPECT_EQ(stats.padding_queues, has && wqs);
      EXPECT_EQ(m.bed.Describe("f").notes().size(), has && wqs ? 0 : 2);
    }
  }
}

}  // namespace
}  // namespace nicd::test
