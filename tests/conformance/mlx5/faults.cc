#include "tests/conformance/mlx5/faults.h"

namespace nicd::test {

using nicsim::Fault;
using shm::GapReason;

void Faults::Strike(Fault::Kind kind) {
  nicd_.Send(Frames({}, 2));
  card_.model().Inject({kind});
  card_.model().Receive(Frames({}, 1));
}

void Faults::AwaitGap(GapReason reason, uint64_t lost) {
  nicd_.Await("the gap", [&] { return std::ranges::count(tap_.gaps, reason, &Gap::reason) > 0; });
  EXPECT_EQ(tap_.gaps.back(), (Gap{reason, lost, 2}));
}

void Faults::AwaitState(const std::string& state) {
  nicd_.Await("the interface's state", [&] { return nicd_.Interface().state() == state; });
}

void Faults::ExpectWhole() {
  nicd_.Await("the flow", [&] { return nicd_.Flow("f").state() == "up"; });
  nicd_.WriteOffLosses();
  tap_.Take();
  tap_.gaps.clear();
  const std::vector<Frame> frames = Frames({}, 120, 60, 5000);
  nicd_.Send(frames);
  EXPECT_TRUE(Same(tap_.Take(), frames));
  EXPECT_EQ(tap_.gaps, std::vector<Gap>());
}

namespace {

TEST_P(Faults, AnErrorCostsOnePacketAndAStoppedOrOverrunQueueIsRepaired) {
  Strike(Fault::kRxError);
  AwaitGap(GapReason::kReceiveError, 1);
  ExpectWhole();
  for (const Fault::Kind kind : {Fault::kRxFatal, Fault::kCqOverrun, Fault::kRxFatal}) {
    Strike(kind);
    AwaitGap(GapReason::kQueueReset);
    ExpectWhole();
  }
  // Only the overrun calls for new queues.
  const std::string log = nicd_.daemon().process().err();
  EXPECT_EQ(log.find("rebuilding"), log.rfind("rebuilding")) << log;
}

TEST_P(Faults, ASendQueueThatStopsIsReset) {
  client::Sender sender = nicd_.OpenSender();
  card_.model().Inject({Fault::kTxFatal});
  sender.SendCopy(Frames({}, 1)[0]);
  nicd_.Await("the reset", [&] { return nicd_.Stats().interfaces(0).senders(0).resets() == 1; });
  const std::vector<Frame> frames = Frames({}, 20);
  for (const Frame& frame : frames) sender.SendCopy(frame, 0, kPatience);
  EXPECT_TRUE(Same(nicd_.AwaitSent(frames.size()), frames));
}

TEST_P(Faults, EachLossOfTheLinkIsShownAndCountedOnce) {
  for (uint64_t losses = 1; losses <= 2; ++losses) {
    Strike(Fault::kLinkDown);
    AwaitGap(GapReason::kLinkDown);
    EXPECT_EQ(nicd_.Interface().state(), "down");
    card_.model().Inject({Fault::kLinkUp});
    AwaitState("up");
    ExpectWhole();
    EXPECT_EQ(nicd_.Stats().interfaces(0).link_downs(), losses);
  }
}

TEST_P(Faults, AfterFirmwareFailsAndTheNetdevIsRenamedAllIsBack) {
  const v1::Interface before = nicd_.Interface();
  card_.model().Inject({Fault::kPortDrops, 3});
  EXPECT_EQ(nicd_.Stats().interfaces(0).dropped_port_packets(), 3);
  Strike(Fault::kDeviceFatal);
  AwaitGap(GapReason::kDeviceFailure);
  EXPECT_EQ(nicd_.Interface().state(), "down");

  std::string first_name;
  card_.Revive([&] {
    nicd_.Await("the device", [&] {
      first_name = nicd_.Interface().netdev();
      return nicd_.Flow("f").state() == "up" && first_name.starts_with("eth");
    });
  });
  AwaitState("up");
  ExpectWhole();
  const v1::Interface after = nicd_.Interface();
  EXPECT_NE(after.netdev(), first_name);
  EXPECT_EQ(after.mac(), before.mac());
  EXPECT_EQ(after.mtu(), before.mtu());
  nicd_.Stats();
  card_.model().Inject({Fault::kPortDrops, 4});
  EXPECT_EQ(nicd_.Stats().interfaces(0).dropped_port_packets(), 7);
  EXPECT_EQ(nicd_.Stats().interfaces(0).device_failures(), 1);
}

TEST_P(Faults, DropsAreCountedPastTheWrapOfTheCardsCounter) {
  constexpr uint64_t kStep = 3'000'000'000;
  for (uint64_t steps = 1; steps <= 3; ++steps) {
    card_.model().Inject({Fault::kOutOfBuffer, kStep});
    const auto counted = [&] {
      return nicd_.Stats().interfaces(0).dropped_out_of_buffer_packets();
    };
    static_cast<void>(WaitUntil([&] { return counted() != (steps - 1) * kStep; }));
    ASSERT_EQ(counted(), steps * kStep);
  }
}

}  // namespace
}  // namespace nicd::test
