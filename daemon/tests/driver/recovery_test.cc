// Faults of the card, each of which the driver must get over by itself.
#include "base/text.h"
#include "daemon/tests/driver/testbed.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using nicsim::Object;
using shm::GapReason;

// One reader holds packets from before the fault, another keeps up, and a third reads another flow.
class Recovery : public testing::TestWithParam<ModelSetup>, protected OnModel {
 protected:
  Recovery() : OnModel(GetParam()) {
    holder_.mode = Tap::Mode::kHold;
    bed.Send(held_);
    holder_.mode = Tap::Mode::kStopped;
    reader_.Take();
  }

  void ExpectWhole() {
    const std::vector<Frame> frames = Frames({}, 600, 60, 5000);
    const std::vector<Frame> others = Frames({.dst_port = 2}, 5);
    const std::vector<Gap> gaps = std::exchange(reader_.gaps, {});
    reader_.Take();
    bed.Send(frames);
    bed.Send(others);
    EXPECT_TRUE(Same(reader_.Take(), frames));
    EXPECT_TRUE(reader_.gaps.empty());
    EXPECT_TRUE(Same(neighbour_.Take(), others));
    EXPECT_EQ(bed.Describe("f").state(), "up");
    for (size_t i = 0; i < held_.size(); ++i) {
      EXPECT_EQ(holder_.BytesOf(holder_.packets.at(i).links), held_[i]);
    }
    holder_.mode = Tap::Mode::kRead;
    bed.Settle();
    const v1::QueueStats stats = bed.QueueStats("f");
    EXPECT_EQ(stats.free_blocks() + stats.driver_blocks(), stats.total_blocks());
    for (const Gap& gap : gaps) {
      EXPECT_GT(std::ranges::count(holder_.gaps, gap.reason, &Gap::reason), 0);
    }
  }

  // Two frames come before the fault, and are not yet polled when it strikes the third.
  void Strike(Fault::Kind kind) {
    sim.Receive(Frames({}, 2));
    sim.Inject({kind});
    sim.Receive(Frames({}, 3));
    bed.Settle();
  }

  Tap& reader_ = bed.Open("f", UdpFlow(12345));
  Tap& holder_ = bed.Attach("f");
  Tap& neighbour_ = bed.Open("neighbour", UdpFlow(2));
  const std::vector<Frame> held_ = Frames({}, 5, 60, 5000);
};

TEST_P(Recovery, AHarmlessErrorCostsOnePacket) {
  Strike(Fault::kRxError);
  EXPECT_EQ(reader_.packets.size(), 4);
  EXPECT_EQ(reader_.gaps, (std::vector<Gap>{{GapReason::kReceiveError, 1, 2}}));
  EXPECT_EQ(bed.QueueStats("f").dropped_error_packets(), 1);
  EXPECT_EQ(bed.QueueStats("f").resets(), 0);
  ExpectWhole();
}

TEST_P(Recovery, AStoppedQueueIsResetEachTime) {
  for (uint64_t resets = 1; resets <= 3; ++resets) {
    Strike(Fault::kRxFatal);
    EXPECT_EQ(reader_.Take().size(), 2);
    EXPECT_EQ(bed.QueueStats("f").resets(), resets);
  }
  EXPECT_EQ(reader_.gaps, std::vector<Gap>(3, {GapReason::kQueueReset, 0, 2}));
  EXPECT_TRUE(neighbour_.gaps.empty());
  ExpectWhole();
}

TEST_P(Recovery, AnOverrunCqIsRebuilt) {
  Strike(Fault::kCqOverrun);
  EXPECT_EQ(reader_.gaps, (std::vector<Gap>{{GapReason::kQueueReset, 0, 2}}));
  EXPECT_TRUE(neighbour_.gaps.empty());
  EXPECT_EQ(bed.Stats("f").matched_packets(), 10);
  ExpectWhole();
}

TEST_P(Recovery, ARebuildThatFailsIsShownAndTriedAgain) {
  sim.Inject({Fault::kNoNetRaw});
  Strike(Fault::kCqOverrun);
  EXPECT_TRUE(Says(bed.Describe("f").state_reason(), "CAP_NET_RAW"));
  sim.Inject({Fault::kClear});
  bed.Settle();
  ExpectWhole();
}

TEST_P(Recovery, ALinkGoesDownAndComesUp) {
  const auto state = [&] { return bed.Interface().state(); };
  Strike(Fault::kLinkDown);
  EXPECT_EQ(state(), "down");
  EXPECT_EQ(reader_.gaps, (std::vector<Gap>{{GapReason::kLinkDown, 0, 2}}));
  sim.Inject({Fault::kLinkUp});
  bed.Settle();
  EXPECT_EQ(state(), "up");
  EXPECT_EQ(bed.Stats().interfaces(0).link_downs(), 1);
  ExpectWhole();
}

TEST_P(Recovery, ADeviceFailsAndReturnsWithTheRulesOfThatTime) {
  const uint32_t doomed = Must(bed.AddRule("f", UdpRule(7)));
  Strike(Fault::kDeviceFatal);
  EXPECT_EQ(reader_.gaps, (std::vector<Gap>{{GapReason::kDeviceFailure, 0, 2}}));
  EXPECT_EQ(bed.Describe("f").state(), "down");
  EXPECT_TRUE(Says(bed.AddFlow("g", UdpFlow(9)), "waiting for it to return"));
  EXPECT_TRUE(Says(bed.AddRule("f", UdpRule(9)), "waiting for it to return"));
  bed.RemoveRule("f", doomed);

  sim.Inject({Fault::kDeviceReturn});
  bed.Settle();
  bed.Send(Frames({.dst_port = 7}, 1));
  EXPECT_EQ(reader_.packets.size(), 2);
  EXPECT_EQ(bed.Stats().interfaces(0).device_failures(), 1);
  const v1::FlowStats stats = bed.Stats("f");
  EXPECT_GE(stats.matched_packets(), stats.received_packets());
  ExpectWhole();
}

INSTANTIATE_TEST_SUITE_P(Model, Recovery, testing::ValuesIn(EveryPath()),
                         testing::PrintToStringParamName());

size_t OpenFiles() { return ListDirectory("/proc/self/fd").size(); }

TEST(Refusal, NoFailedCreationLeavesAnythingBehind) {
  for (const ModelSetup& setup : {ModelSetup{}, ModelSetup{{.without = nicsim::kRss}, "verbs"}}) {
    ModelRig rig(setup);
    const std::string spec = absl::StrCat("buffer_bytes: 0x40000 rules {all: true} ", UdpFlow(1),
                                          "queues: ", setup.card.without == 0 ? 2 : 1);
    for (int kind = 0; kind < nicsim::kObjectKinds; ++kind) {
      const auto object = static_cast<Object>(kind);
      Testbed bed(rig);
      const size_t files = OpenFiles();
      uint64_t nth = 1;
      for (;; ++nth) {
        SCOPED_TRACE(std::string(nicsim::Name(object)) + " " + std::to_string(nth));
        rig.sim.Inject({Fault::kFailCreate, nth, object});
        if (bed.AddFlow("f", spec).ok()) break;  // It also adds the only port.
        ASSERT_EQ(rig.sim.GetStats().objects, nicsim::Stats().objects);
        ASSERT_EQ(OpenFiles(), files);
        ASSERT_EQ(bed.pollers().all()[0]->queues(), 0);
      }
      rig.sim.Inject({Fault::kClear});
      // A flow does without counters, so its first rule gets a second try. Opening the port makes
      // a CQ and a QP to ask about the clock. Of all else it needs each that it has.
      const bool probed = object == Object::kCq || object == Object::kQp;
      if (object != Object::kFlow) {
        EXPECT_EQ(nth - 1, rig.sim.GetStats().live(object) + probed) << nicsim::Name(object);
      }
      Tap& tap = bed.Attach("f");
      bed.Send(Frames({.ethertype = 0x88b5}, 3));
      EXPECT_EQ(tap.packets.size(), 3);
    }
  }
}

TEST(Refusal, AFailedChangeOfHashKeepsTheOldRules) {
  OnModel m;
  Tap& tap = m.bed.Open("f", UdpFlow(12345));
  const auto hash = [&] {
    m.bed.Send(Frames({}, 1));
    return std::exchange(tap.packets, {}).at(0).last().hash;
  };
  const uint32_t with_ports = hash();
  uint64_t nth = 1;
  for (;; ++nth) {
    m.sim.Inject({Fault::kFailCreate, nth, Object::kFlow});
    if (m.bed.AddRule("f", "vlan: 3").ok()) break;
    ASSERT_EQ(m.sim.Rules().size(), 2);
    ASSERT_EQ(hash(), with_ports);
  }
  EXPECT_GT(nth, 5);
  EXPECT_NE(hash(), with_ports);
}

TEST(Refusal, MissingPrivilegesAreNamed) {
  OnModel m;
  const auto objects = m.sim.GetStats().objects;
  m.sim.Inject({Fault::kNoNetRaw});
  EXPECT_TRUE(Says(m.bed.AddFlow("f", UdpFlow(1)), "CAP_NET_RAW"));
  m.sim.Inject({Fault::kClear});
  m.sim.Inject({Fault::kMemlock, 3 << 19});
  EXPECT_TRUE(Says(m.bed.AddFlow("f", UdpFlow(1) + "queues: 2"), "too little locked memory"));
  EXPECT_EQ(m.sim.GetStats().objects, objects);
  EXPECT_TRUE(m.bed.AddFlow("f", UdpFlow(1)).ok());
}

}  // namespace
}  // namespace nicd::test
