// What readers get, and what they are told about what they do not.
#include <csignal>
#include <deque>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using Delivery = EndToEnd;

TEST_F(Delivery, ThreePacketsAloneReachASleepingAndASpinningReader) {
  for (const Args& flags : {Args{}, Args{"--compress"}}) {
    AddFlow(flags);
    Reader sleeper(nicd_.Client(), kFlow);
    Reader spinner(nicd_.Client(), kFlow, {.spin = true});
    const pid_t poller = nicd_.process().Thread("nicd-poller-0");
    for (const pid_t thread : {sleeper.process().pid(), poller}) {
      ASSERT_TRUE(WaitUntil([&] { return ProcStatus(thread, "State").starts_with('S'); }));
    }
    Offer(Stream(0, 3));
    EXPECT_TRUE(sleeper.Receives(3));
    EXPECT_TRUE(spinner.Receives(3));
    const v1::QueueStats queue = nicd_.Queue(kFlow);
    EXPECT_GE(queue.readers(0).wakeups(), 1);
    EXPECT_EQ(queue.readers(1).wakeups(), 0);
    nicd_.RemoveFlow(kFlow);
  }
}

TEST_F(Delivery, APortMatchesBothFamiliesTaggedOrNotAndNothingElse) {
  AddFlow();
  Reader reader(nicd_.Client(), kFlow);
  for (const char* dst : {"192.0.2.2", "2001:db8::2"}) {
    for (const Headers& other : {Headers{.dst = dst, .dst_port = 12346},
                                 {.dst = dst, .src_port = 12345, .dst_port = 1},
                                 {.dst = dst, .protocol = kTcp},
                                 {.dst = dst, .fragment = Fragment::kLater}}) {
      Offer(Stream(999, 1, other, 100));
    }
    Offer(Stream(sent_++, 1, {.dst = dst}));
    Offer(Stream(sent_++, 1, {.vlans = {7}, .dst = dst}));
  }
  EXPECT_TRUE(reader.Receives(4));
  EXPECT_EQ(nicd_.model().GetStats().to_kernel, 8);
}

class StoppedReader : public EndToEnd {
 protected:
  // Nothing is sent between its resuming and its hearing of the loss.
  v1::ReaderStats StopAndResume(const nicd_options& limits) {
    AddFlow({"--buffer", "4M", "--readers", "2"});
    Reader stopped(nicd_.Client(), kFlow, {.attach = limits});
    Reader other(nicd_.Client(), kFlow);
    stopped.process().Pause();
    EXPECT_TRUE(SendTo(other, 6000));
    stopped.process().Signal(SIGCONT);
    EXPECT_TRUE(stopped.AccountsFor(6000));
    const uint64_t lost = stopped.tally().lost;
    EXPECT_GT(lost, 0);

    EXPECT_TRUE(SendTo(stopped, 400));
    EXPECT_EQ(stopped.tally().lost, lost);
    EXPECT_TRUE(other.Receives(sent_));
    const v1::QueueStats queue = nicd_.Queue(kFlow);
    const v1::ReaderStats& stats = queue.readers(0);
    EXPECT_EQ(queue.received_packets(), sent_);
    EXPECT_EQ(stats.delivered_packets(), sent_ - lost);
    EXPECT_EQ(stats.dropped_ring_packets() + stats.dropped_quota_packets(), lost);
    return stats;
  }
};

TEST_F(StoppedReader, IsToldWhatItsRingHadNoRoomFor) {
  EXPECT_EQ(
      StopAndResume({.size = sizeof(nicd_options), .ring_entries = 1024}).dropped_quota_packets(),
      0);
}

TEST_F(StoppedReader, IsToldWhatItsQuotaHadNoRoomFor) {
  EXPECT_EQ(
      StopAndResume({.size = sizeof(nicd_options), .quota_bytes = 1 << 20}).dropped_ring_packets(),
      0);
}

TEST_F(Delivery, AReaderKilledWhileHoldingPacketsGivesEveryBlockBack) {
  AddFlow();
  const v1::QueueStats before = nicd_.Queue(kFlow);
  Reader reader(nicd_.Client(), kFlow, {.hold = true});
  ASSERT_TRUE(SendTo(reader, 3000));
  const v1::QueueStats holding = nicd_.Queue(kFlow);
  EXPECT_GT(holding.readers(0).held_blocks(), 2);
  EXPECT_LT(holding.free_blocks(), before.free_blocks());

  reader.process().Signal(SIGKILL);
  ASSERT_TRUE(NoReaders());
  const v1::QueueStats after = nicd_.Queue(kFlow);
  EXPECT_EQ(after.free_blocks() + after.driver_blocks(), after.total_blocks());
  EXPECT_EQ(after.unreserved_blocks(), before.unreserved_blocks());
}

TEST_F(Delivery, TheNinthDefaultReaderIsToldWhatIsFree) {
  AddFlow();
  std::deque<Reader> readers;
  for (int i = 0; i < 8; ++i) readers.emplace_back(nicd_.Client(), kFlow);
  const v1::QueueStats before = nicd_.Queue(kFlow);
  EXPECT_TRUE(FailsWith(Reader(nicd_.Client(), kFlow).process().Wait(),
                        {"no quota left", kFlow, " wanted, ", " free"}));
  const v1::QueueStats after = nicd_.Queue(kFlow);
  EXPECT_EQ(after.readers_size(), 8);
  EXPECT_EQ(after.unreserved_blocks(), before.unreserved_blocks());
  Send(10);
  for (Reader& reader : readers) EXPECT_TRUE(reader.Receives(10));

  readers.pop_back();
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).readers_size() == 7; }));
  EXPECT_TRUE(Reader(nicd_.Client(), kFlow).tally().attached);
}

TEST_F(Delivery, HeldPacketsOutliveTheirFlowAndItsNameIsReused) {
  const std::string first_id = AddFlow().id();
  Reader old_reader(nicd_.Client(), kFlow, {.hold = true});
  ASSERT_TRUE(SendTo(old_reader, 1000));
  old_reader.process().Pause();
  nicd_.RemoveFlow(kFlow);

  EXPECT_NE(AddFlow().id(), first_id);
  Reader new_reader(nicd_.Client(), kFlow);
  Offer(Stream(0, 1000, {.src_port = 7}, 100, 200));
  EXPECT_TRUE(new_reader.Receives(1000));

  old_reader.process().Signal(SIGCONT);
  EXPECT_TRUE(old_reader.EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_EQ(old_reader.tally().delivered, 1000);
  EXPECT_EQ(old_reader.tally().rechecked, 1000);
}

TEST_F(Delivery, AReaderIsToldOfADeviceFailureAndCarriesOn) {
  AddFlow();
  const auto state_becomes = [&](const std::string& state) {
    return WaitUntil([&] {
      return nicd_.Call<v1::ListFlowsResponse>({"list-flows"}).flows(0).state() == state;
    });
  };
  Reader reader(nicd_.Client(), kFlow, {.hold = true});
  ASSERT_TRUE(SendTo(reader, 500));

  nicd_.model().Inject({Fault::kDeviceFatal});
  EXPECT_TRUE(WaitUntil([&] { return reader.tally().gaps[NICD_GAP_DEVICE_FAILURE] > 0; }));
  EXPECT_TRUE(state_becomes("down"));
  nicd_.model().Receive(Stream(500, 10));
  nicd_.model().Inject({Fault::kDeviceReturn});
  ASSERT_TRUE(state_becomes("up"));

  Offer(Stream(510, 500));
  EXPECT_TRUE(reader.Receives(1000));
  EXPECT_EQ(nicd_.Stats().interfaces(0).device_failures(), 1);
  nicd_.RemoveFlow(kFlow);
  EXPECT_TRUE(reader.EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_EQ(reader.tally().rechecked, 1000);
}

TEST_F(Delivery, SigtermEndsReadersAndLeavesRoomForTheNextDaemon) {
  AddFlow();
  Reader reader(
      nicd_.Client(), kFlow,
      {.hold = true, .attach = {.size = sizeof(nicd_options), .flags = NICD_NO_RECONNECT}});
  ASSERT_TRUE(SendTo(reader, 500));
  nicd_.Stop();
  EXPECT_TRUE(reader.EndsWith(NICD_END_DAEMON_GONE));
  EXPECT_EQ(reader.tally().rechecked, 500);

  nicd_.Start();
  nicd_.Kill();  // Which does leave its sockets.
  nicd_.Start();
  EXPECT_EQ(nicd_.Nicctl({"list-flows"}).status, 0);
}

}  // namespace
}  // namespace nicd::test
