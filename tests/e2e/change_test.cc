// Changing what runs: set-flow, set-interface, reloads and dry runs touch only what they name.
#include <fcntl.h>
#include <sched.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/e2e/control.h"
#include "tests/support/capture_file.h"

namespace nicd::test {
namespace {

// Readers on two flows of the file and on one that a call has added.
class Reloading : public OnVeth {
 protected:
  void SetUp() override {
    OnVeth::SetUp();
    if (IsSkipped()) return;
    StartWith(Near() + Both());
    nicd().AddFlow({"--name", "c", "--udp", "3", "--buffer", "1M"});
    a_ = &Read("a");
    b_ = &Read("b");
    c_ = &Read("c");
  }

  static std::string Both() { return FileFlow("a", "[1, 11]") + FileFlow("b", "2"); }

  void ExpectUndisturbed(uint64_t resets = 0) {
    EXPECT_EQ(FlowsUp(), 3);
    EXPECT_TRUE(Gets(*a_, 1, resets));
    EXPECT_TRUE(Gets(*b_, 2, resets));
    EXPECT_TRUE(Gets(*c_, 3, resets));
  }

  Reader* a_ = nullptr;
  Reader* b_ = nullptr;
  Reader* c_ = nullptr;
};

TEST_F(Reloading, ARenamedInterfaceKeepsItsFlowsAlsoAfterARestart) {
  Hangup(Near("name = 'wan'\n") + Both());
  ExpectUndisturbed();
  EXPECT_EQ(Flow("c").spec().interface(), "wan");
  Crash();
  ExpectUndisturbed(1);
}

TEST_F(Reloading, AModeThatTheDeviceRefusesLeavesTheOldOneAndSaysWhy) {
  for (const std::string mode : {"zero-copy", "striding"}) {
    Hangup(Near("rx_mode = '" + mode + "'\n") + Both());
    ExpectUndisturbed();
    EXPECT_TRUE(Contains(Do({"list-interfaces"}), mode));
  }
  EXPECT_EQ(Reload(Near() + Both()).status, 0);
  EXPECT_FALSE(Contains(Do({"list-interfaces"}), "did not apply"));
}

TEST_F(Reloading, AnotherModeIsAGapAndNoReset) {
  Hangup(Near("rx_mode = 'generic'\n") + Both());
  EXPECT_EQ(nicd().Call<v1::ListInterfacesResponse>({"list-interfaces"}).interfaces(0).rx_mode(),
            "generic");
  Offer(Stream(0, 5, {.dst_port = 3}));
  EXPECT_TRUE(c_->Receives(5));
  EXPECT_EQ(c_->tally().gaps[NICD_GAP_QUEUE_RESET], 1);
  EXPECT_EQ(c_->tally().resets, 0);
}

TEST_F(Reloading, ARuleThatOverlapsARunningFlowLosesNowAndAfterARestart) {
  const std::string file = Near() + FileFlow("a", "[1, 11, 3]") + FileFlow("b", "[2, 4]");
  Hangup(file);
  ExpectUndisturbed();
  EXPECT_TRUE(Gets(*b_, 4));
  const Outcome outcome = Reload(file);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(Contains(outcome.out, "flow a: failed: this would overlap flow c"));
  const std::string before = Listing();
  Crash();
  ExpectUndisturbed(1);
  EXPECT_EQ(Listing(), before);
  nicd().RemoveFlow("c");
  EXPECT_EQ(Reload(file).status, 0);
  EXPECT_TRUE(Gets(*a_, 3, 1));
}

TEST_F(Reloading, AFileEditedWhileNicdIsStoppedWinsAndTheLoserNamesIt) {
  StartWith(Near() + FileFlow("a", "[1, 3]"));
  EXPECT_TRUE(Gets(*a_, 3, 1));
  EXPECT_TRUE(Contains(Flow("c").state_reason(), "overlap flow a"));
  Hangup(Near() + Both());
  EXPECT_TRUE(Gets(*c_, 3, 1));
}

TEST_F(Reloading, GrantsAndPortsThatChangeHandsResetNobody) {
  Hangup(Near("allow_send_user = 'nobody'\n") + Both());
  ExpectUndisturbed();
  Hangup(Near() + FileFlow("a", "[1]") + FileFlow("b", "[2, 11]"));
  EXPECT_TRUE(Gets(*b_, 11));
  Hangup(Near() + FileFlow("a", "[2, 11]") + FileFlow("b", "1"));
  EXPECT_TRUE(Gets(*a_, 2));
  EXPECT_TRUE(Gets(*a_, 11));
  EXPECT_TRUE(Gets(*b_, 1));
}

TEST_F(Reloading, AnInterfaceThatLeavesTheFileStaysForTheFlowOfACall) {
  const Outcome outcome = Reload("");
  EXPECT_TRUE(Contains(outcome.out, "stays for flow c"));
  EXPECT_TRUE(a_->EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_TRUE(Gets(*c_, 3));
  Crash();
  EXPECT_TRUE(Gets(*c_, 3, 1));
}

TEST_F(Reloading, AnUnnamedFlowsReadersHearWhyANewPortEndsThem) {
  Hangup(Near() + Both() + FileFlow("", "7"));
  Process capture({Runfile("tools/nicctl/nicctl"), "capture", "udp-7", "-w", "/dev/null"},
                  nicd().Client());
  ASSERT_TRUE(WaitUntil([&] { return Contains(capture.err(), "listening"); }));
  Hangup(Near() + Both() + FileFlow("", "8"));
  EXPECT_TRUE(Contains(capture.Wait().err, "give it a name"));
}

TEST_F(Reloading, ADryRunNamesTheReadersAndChangesNothing) {
  const std::string before = Listing();
  const Outcome outcome = Reload(
      Near() + FileFlow("a", "[1, 11]", "buffer = '2M'\n") + FileFlow("d", "2"), {"--dry-run"});
  EXPECT_EQ(outcome.status, 0);
  const auto pid = [](Reader* reader) {
    return absl::StrCat("reader ", reader->process().pid(), " ");
  };
  for (const std::string& part :
       Args{"flow a: would be rebuilt", "flow b: would be removed", "flow d: would be added",
            pid(a_), pid(b_), "a RESET", "END"}) {
    EXPECT_TRUE(Contains(outcome.out, part));
  }
  EXPECT_FALSE(Contains(outcome.out, pid(c_)));
  for (const Args& change : std::vector<Args>{{"add-flow", "--udp", "9"},
                                              {"set-flow", "c", "--queues", "2"},
                                              {"add-rule", "c", "--udp", "9"},
                                              {"remove-rule", "c", "1"},
                                              {"remove-flow", "c"},
                                              {"add-interface", "lo"}}) {
    EXPECT_TRUE(Contains(Do(Join(change, {"--dry-run"})), "would be")) << change[0];
  }
  EXPECT_TRUE(
      FailsWith(nicd().Nicctl({"add-flow", "--udp", "2", "--dry-run"}), {"overlap flow b"}));
  EXPECT_EQ(Listing(), before);
  Put(path(), Near() + Both());
  ExpectUndisturbed();
  Crash();
  EXPECT_EQ(Listing(), before);
}

class Setting : public Controlled {
 protected:
  void SetUp() override {
    Controlled::SetUp();
    nicd().AddFlow({"--name", "f", "--udp", "1", "--buffer", "4M", "--readers", "1"});
  }
};

TEST_F(Setting, LimitsOnReadersChangeInPlace) {
  Reader& first = Read("f");
  EXPECT_TRUE(Contains(Read("f").process().Wait().err, "no quota left"));
  EXPECT_TRUE(Contains(Do({"set-flow", "f", "--readers", "4", "--max-readers", "2"}), "in place"));
  EXPECT_TRUE(Read("f").tally().attached);
  EXPECT_TRUE(Contains(Read("f").process().Wait().err, "--max-readers"));
  Do({"set-flow", "f", "--max-readers", "0"});
  EXPECT_TRUE(Read("f").tally().attached);
  EXPECT_TRUE(Gets(first, 1));
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"set-flow", "f", "--readers", "128"}), {"has room for"}));
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"set-flow", "f"}), {"what to change"}));
}

TEST_F(Setting, ASizeRebuildsWithOneResetAndTheSameIdOrLeavesTheOldRunning) {
  nicd().AddFlow({"--name", "other", "--udp", "2", "--buffer", "1M"});
  Reader& reader = Read("f");
  Reader& bystander = Read("other");
  const std::string id = Flow("f").id();
  nicd().model().Inject({nicsim::Fault::kFailCreate, 1, nicsim::Object::kCq});
  EXPECT_EQ(nicd().Nicctl({"set-flow", "f", "--buffer", "8M"}).status, 1);
  EXPECT_TRUE(Gets(reader, 1));
  const size_t rules = nicd().model().Rules().size();
  Do({"set-flow", "f", "--buffer", "8M", "--queues", "2"});
  EXPECT_TRUE(Gets(reader, 1, 1));
  EXPECT_TRUE(Gets(bystander, 2));
  // With several queues, each family has entries for groups and broadcast too.
  EXPECT_EQ(nicd().model().Rules().size(), rules + 4);
  const std::string before = Listing();
  Crash();
  EXPECT_EQ(Listing(), before);
  EXPECT_EQ(Flow("f").id(), id);
  EXPECT_EQ(Flow("f").spec().queues(), 2);
}

TEST_F(Setting, ARevokedUserEndsAndGetsNoLaterPacketWhileTheOthersGoOn) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: reads as another user";
  Do({"set-flow", "f", "--readers", "4"});
  Reader& other = Read("f");
  Do({"set-flow", "f", "--allow-user", "nobody,1"});
  Reader& revoked = Read("f", Nobody());
  Do({"set-flow", "f", "--revoke-user", "1"});  // It has never had the pool.
  EXPECT_TRUE(Gets(other, 1));

  // The daemon's descriptor stands in for a mapping that the revoked user keeps.
  std::string pool;
  for (const auto& fd :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", nicd().process().pid(), "/fd"))) {
    std::error_code closed;
    if (Contains(std::filesystem::read_symlink(fd, closed), "nicd-pool")) pool = fd.path();
  }
  const shm::Fd kept(Checked(open(pool.c_str(), O_RDONLY | O_CLOEXEC), "open"));
  Do({"set-flow", "f", "--revoke-user", "65534"});
  const std::string bytes = ReadFile(absl::StrCat("/proc/self/fd/", kept.get()));
  EXPECT_TRUE(revoked.EndsWith(NICD_END_REVOKED));
  EXPECT_TRUE(Gets(other, 1, 1));
  EXPECT_TRUE(ReadFile(absl::StrCat("/proc/self/fd/", kept.get())) == bytes);
  EXPECT_TRUE(Contains(Read("f", Nobody()).process().Wait().err, "no permission"));
  EXPECT_TRUE(
      FailsWith(nicd().Nicctl({"set-flow", "f", "--revoke-user", "nobody"}), {"not in the list"}));
}

TEST_F(Setting, ASendGrantChangesInPlaceAndClosesOnlyTheRevoked) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: sends as another user";
  const std::string file = nicd().dir() / "one.pcap";
  WriteCapture(file, Stream(0, 1));
  Reader& reader = Read("f");
  client::Sender own = OpenSender("mlx5_0");
  Do({"set-interface", "mlx5_0", "--allow-send-user", "nobody"});
  Process theirs(
      {Runfile("tools/nicctl/nicctl"), "send", "mlx5_0", "-r", file, "--rate", "200", "--loop"},
      nicd().Client(Nobody()));
  ASSERT_TRUE(WaitUntil([&] { return !nicd().model().TakeSent().empty(); }));
  Do({"set-interface", "mlx5_0", "--revoke-send-user", "nobody"});
  EXPECT_TRUE(FailsWith(theirs.Wait(), {"no permission"}));
  own.SendCopy(Stream(0, 1)[0]);
  own.Flush();
  EXPECT_TRUE(Gets(reader, 1));
}

TEST_F(Setting, ACardsModeRebuildsItsFlowsUnlessItIsRefused) {
  Reader& reader = Read("f");
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"set-interface", "mlx5_0", "--rx-mode", "native"}),
                        {"is no --rx-mode"}));
  EXPECT_TRUE(Gets(reader, 1));
  Do({"set-interface", "mlx5_0", "--rx-mode", "legacy"});
  EXPECT_TRUE(Gets(reader, 1, 1));
  Crash();
  EXPECT_TRUE(Contains(Do({"list-interfaces"}), "legacy"));
}

TEST_F(Setting, AMirrorHasAGapOnlyIfARuleIsReplacedByOneThatOverlapsIt) {
  const std::string mirror = "buffer = '1M'\nmirror = true\n";
  StartWith(FileFlow("m", "5", mirror));
  Reader& reader = Read("m");
  Hangup(FileFlow("m", "6", mirror));
  EXPECT_TRUE(Gets(reader, 6));
  Hangup(FileFlow("m", "'6-7'", mirror));
  EXPECT_TRUE(WaitUntil([&] { return reader.tally().gaps[NICD_GAP_QUEUE_RESET] == 1; }));
}

TEST_F(Setting, ARuleThatCannotBeSavedLeavesTheHashAlone) {
  const std::string before = Listing();
  std::filesystem::create_directory(nicd().state_dir() + "/new.tmp");
  EXPECT_TRUE(
      FailsWith(nicd().Nicctl({"add-rule", "f", "--ethertype", "0x88f7"}), {"state directory"}));
  EXPECT_EQ(Listing(), before);
}

class Reconnecting : public Setting, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(PollerSpins, Reconnecting, testing::Bool());

TEST_P(Reconnecting, ASenderKeepsItsBuffersAndNumbersAndCallsWhatWasInFlightUncertain) {
  if (GetParam()) nicd().options().flags = {"--cores", absl::StrCat(sched_getcpu())};
  Crash();
  const std::vector<Frame> frames = Stream(0, 4);
  client::Sender sender = OpenSender("mlx5_0", NICD_SEND_RECONNECT);
  client::Sender plain = OpenSender("mlx5_0");
  sender.SendCopy(frames[0]);
  sender.Flush();
  nicd().process().Pause();
  sender.SendCopy(frames[1]);
  const std::span<uint8_t> filled_before = sender.Allocate(frames[2].size());
  std::ranges::copy(frames[2], filled_before.begin());
  nicd().Kill();
  EXPECT_THROW(sender.Flush(), client::Error);
  const nicd_link link = client::Sender::Link(filled_before);
  sender.Send({&link, 1});  // It waits for the next daemon.
  nicd().Start();
  sender.Flush(kPatience);
  sender.SendCopy(frames[3]);
  sender.Flush(kPatience);
  EXPECT_EQ(nicd().model().TakeSent(), (std::vector{frames[2], frames[3]}));
  for (uint64_t i = 0; i < 4; ++i)
    EXPECT_EQ(sender.outcome(i), i == 1 ? NICD_SEND_UNCERTAIN : NICD_SENT) << i;
  EXPECT_EQ(sender.info().resets, 1);
  EXPECT_THROW(plain.Arm(), client::Error);

  Do({"remove-interface", "mlx5_0", "--force"});
  EXPECT_TRUE(WaitUntil([&] { return nicd_sender_arm(sender.get()) == NICD_E_NO_DAEMON; }));
}

TEST_F(Setting, SendWithLoopCarriesOnAfterARestart) {
  const std::string file = nicd().dir() / "one.pcap";
  WriteCapture(file, Stream(0, 1));
  Process send({Runfile("tools/nicctl/nicctl"), "--json", "send", "mlx5_0", "-r", file, "--rate",
                "200", "--loop"},
               nicd().Client());
  for (int life = 0; life < 2; ++life) {
    if (life > 0) Crash();
    ASSERT_TRUE(WaitUntil([&] { return !nicd().model().TakeSent().empty(); }));
  }
  send.Signal(SIGINT);
  EXPECT_TRUE(Contains(send.Wait().out, "\"restarts\":1"));
}

TEST_F(Controlled, TheFileTakesValuesAsDocumentsWriteThemAndRereadsItsLists) {
  Put(nicd().dir() / "feeds.csv", "Group;Port\r\n239.1.2.3;5000\r\n");
  const std::string file =
      "[[flow]]\nname = 'f'\nbuffer = 1M\nqueues = 2\nhash = 'One_Way'\ndst_file = 'feeds.csv'\n"
      "[[flow.rule]]\nethertype = 88e1\ndst_mac = '0100.5e01.0203'\nqueue = 1\n"
      "[[flow.rule]]\nudp = 'ntp'\ndst = '10.1.2.0+7'\n"
      "[[flow.rule]]\nethertype = 8892\n";
  StartWith(file);
  EXPECT_TRUE(Contains(nicd().process().err(), "nicd.toml:15: ethertype 8892 is read as decimal"));
  Put(nicd().dir() / "feeds.csv", "239.1.2.3:5001\n");
  EXPECT_TRUE(Contains(Reload(file).out, "write 0x8892"));
  const std::string listing = Do({"list-flows", "f"});
  for (const char* part :
       {"--udp 5001 --dst 239.1.2.3", "--dst-mac 01:00:5e:01:02:03 --ethertype 0x88e1 --queue 1",
        "--udp 123 --dst 10.1.2.0/29", "--ethertype 0x22bc", "one-way"}) {
    EXPECT_TRUE(Contains(listing, part));
  }
  Put(nicd().dir() / "feeds.csv", "\n239.001.2.3:5001\n");
  EXPECT_TRUE(FailsWith(Reload(file), {"nicd.toml:6", "feeds.csv:2", "write 239.1.2.3"}));
}

}  // namespace
}  // namespace nicd::test
