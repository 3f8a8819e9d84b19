// A restart, or a device's return, gives back exactly what was there.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/e2e/control.h"
#include "tests/support/capture_file.h"

namespace nicd::test {
namespace {

using Restoring = Controlled;
using RestoringOnVeth = OnVeth;

TEST_F(Restoring, AFlowWithNoInterfaceStaysOnItsCard) {
  StartWith(FileFlow("a", "1"));
  nicd().options().nicsim = {"--pair"};
  Crash();
  Do({"add-interface", "mlx5_1"});
  Crash();
  EXPECT_EQ(Flow("a").spec().interface(), "mlx5_0");
  Reader& reader = Read("a");
  Do({"add-interface", "mlx5_0", "--name", "card"});
  EXPECT_TRUE(Gets(reader, 1));
  Crash();
  EXPECT_EQ(Flow("a").spec().interface(), "card");
  EXPECT_TRUE(Gets(reader, 1, 1));
}

TEST_F(Restoring, NamingTheCardThatWasImpliedDisturbsNoFlow) {
  StartWith(FileFlow("a", "1"));
  nicd().AddFlow({"--name", "c", "--udp", "3", "--buffer", "1M"});
  Reader& a = Read("a");
  Reader& c = Read("c");
  Hangup("[[interface]]\ndevice = 'mlx5_0'\nname = 'card'\n" + FileFlow("a", "1"));
  EXPECT_TRUE(Gets(a, 1));
  EXPECT_TRUE(Gets(c, 3));
  Crash();
  EXPECT_TRUE(Gets(c, 3, 1));
}

TEST_F(Restoring, AFilesFlowKeepsItsIdsAndAReusedNameIsAnotherFlow) {
  StartWith(FileFlow("a", "[1, 2, 3]"));
  const std::string id = Flow("a").id();
  Hangup(FileFlow("a", "[2, 3, 4]"));
  Hangup(FileFlow("a", "[4, 3, 2]", "buffer = '2M'\n"));
  Crash();
  const v1::Flow flow = Flow("a");
  EXPECT_EQ(flow.id(), id);
  ASSERT_EQ(flow.spec().rules_size(), 3);
  for (const v1::Rule& rule : flow.spec().rules()) EXPECT_EQ(rule.id(), rule.dst_ports().first());
  Hangup("");
  Hangup(FileFlow("a", "1"));
  EXPECT_NE(Flow("a").id(), id);
}

TEST_F(Restoring, WhateverLostAReloadToARunningFlowLosesTheNextStartToo) {
  const std::string mirror = "buffer = '1M'\nmirror = true\n";
  StartWith(FileFlow("m", "3", mirror));
  nicd().AddFlow({"--name", "c", "--udp", "3", "--buffer", "1M"});
  nicd().AddFlow({"--name", "d", "--udp", "4", "--buffer", "1M"});
  for (const std::string& file :
       {FileFlow("m", "3"), FileFlow("m", "3", mirror) + FileFlow("d", "3")}) {
    EXPECT_EQ(Reload(file).status, 1);
    const std::string before = Listing();
    Crash();
    EXPECT_EQ(Listing(), before);
  }
}

TEST_F(Restoring, MirrorsThatWereAcceptedComeUpAgainInAnyOrder) {
  const auto mirror = [&](const std::string& name, const Args& match) {
    return nicd().Nicctl(Join({"add-flow", "--mirror", "--buffer", "256K", "--name", name}, match));
  };
  EXPECT_EQ(mirror("z", {"--all"}).status, 0);
  for (int i = 0; i < 8; ++i)
    EXPECT_EQ(mirror(absl::StrCat("a", i), {"--udp", absl::StrCat(i + 1)}).status, 0);
  Do({"add-rule", "a0", "--udp", "2"});
  for (int i = 0; i < 5; ++i) EXPECT_EQ(mirror(absl::StrCat("y", i), {"--all"}).status, 0);
  EXPECT_TRUE(FailsWith(mirror("ninth", {"--all"}), {"8 mirrors"}));
  Crash();
  EXPECT_EQ(FlowsUp(), 14);
  std::vector<Reader*> readers = {&Read("z"), &Read("a0"), &Read("a1"), &Read("y4")};
  Offer(Stream(0, 5, {.dst_port = 2}));
  for (Reader* reader : readers) EXPECT_TRUE(reader->Receives(5));
}

TEST_F(RestoringOnVeth, OnlyTheFlowsBeyondTheLimitStayDown) {
  StartWith(Near());
  nicd().AddFlow({"--udp", "5000", "--buffer", "256K"});
  std::string file = Near();
  for (int port = 1; port <= 4096; ++port)
    file += FileFlow("", absl::StrCat(port), "buffer = '256K'\n");
  StartWith(file);
  EXPECT_EQ(FlowsUp(), 4096);
  EXPECT_TRUE(Contains(Flow("udp-5000").state_reason(), "limit of 4096"));
}

TEST_F(Restoring, ADamagedInterfaceCanBeAddedAgainUnderItsFlows) {
  nicd().AddFlow({"--name", "f", "--udp", "1", "--buffer", "1M"});
  Reader& reader = Read("f");
  Put(nicd().state_dir() + "/interface.mlx5_0", "junk");
  Crash();
  EXPECT_EQ(FlowsUp(), 0);
  Do({"add-interface", "mlx5_0"});
  EXPECT_EQ(FlowsUp(), 1);
  EXPECT_TRUE(Gets(reader, 1, 1));
}

TEST_F(Restoring, AReaderWaitsWhileItsFlowsFileIsDamaged) {
  nicd().AddFlow({"--name", "f", "--udp", "1", "--buffer", "1M"});
  Reader& reader = Read("f");
  const std::string file = nicd().state_dir() + "/flow.f";
  const std::string good = ReadFile(file);
  Put(file, "junk");
  Crash();
  EXPECT_EQ(FlowsUp(), 0);
  Put(file, good);
  Crash();
  EXPECT_TRUE(Gets(reader, 1, 1));
}

TEST_F(Restoring, OnlyAnAdministratorLearnsWhyAFlowIsDown) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: reads as another user";
  StartWith("[[interface]]\ndevice = 'pcap:/secret/feed.pcap'\nname = 'i'\n" + FileFlow("f", "1"));
  EXPECT_TRUE(Contains(Read("f").process().Wait().err, "/secret/"));
  const std::string words = Read("f", Nobody()).process().Wait().err;
  EXPECT_TRUE(Contains(words, "is down"));
  EXPECT_FALSE(Contains(words, "secret"));
  const std::string file = nicd().dir() / "one.pcap";
  WriteCapture(file, Stream(0, 1));
  const Outcome sending = nicd().Nicctl({"send", "i", "-r", file}, Nobody());
  EXPECT_TRUE(FailsWith(sending, {"is down"}));
  EXPECT_FALSE(Contains(sending.err, "secret"));
}

TEST_F(RestoringOnVeth, ADeviceThatVisitsAnotherNamespaceReceivesAgain) {
  StartWith(Near() + FileFlow("f", "1"));
  Reader& reader = Read("f");
  Process elsewhere({"unshare", "--net", "sleep", "60"});
  const std::string there = absl::StrCat(elsewhere.pid());
  const auto net = [](const std::string& process) {
    return std::filesystem::read_symlink("/proc/" + process + "/ns/net");
  };
  ASSERT_TRUE(WaitUntil([&] { return net(there) != net("thread-self"); }));
  nicd().process().Pause();
  Network::Ip({"link", "set", "near", "netns", there});
  ASSERT_EQ(RunProgram({"nsenter", "--net", "--target", there, "ip", "link", "set", "near", "netns",
                        absl::StrCat(nicd().process().pid())})
                .status,
            0);
  Network::Ip({"link", "set", "near", "up"});
  nicd().process().Signal(SIGCONT);
  EXPECT_TRUE(WaitUntil([&] {
    Offer(Stream(0, 1, {.dst_port = 1}));
    return reader.tally().delivered > 0;
  }));
  EXPECT_EQ(reader.tally().gaps[NICD_GAP_DEVICE_FAILURE], 1);
}

TEST_F(RestoringOnVeth, AListeningAddressMayComeLate) {
  nicd().options().flags = {"--metrics-listen", "192.0.2.77:9465"};
  Crash();
  Network::Ip({"address", "add", "192.0.2.77/32", "dev", "near"});
  EXPECT_TRUE(WaitUntil([&] { return Contains(Network::Proc("tcp"), "4D0200C0:24F9"); }));
}

}  // namespace
}  // namespace nicd::test
