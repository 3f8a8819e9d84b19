// Saved state, the configuration file and the watchdog.
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/str_replace.h"
#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

void Put(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

class Restart : public EndToEnd {
 protected:
  v1::ListFlowsResponse Flows() { return nicd_.Call<v1::ListFlowsResponse>({"list-flows"}); }
  std::string Listing() { return nicd_.Nicctl({"list-flows", "--json"}).out; }

  void Crash() {
    nicd_.Kill();
    nicd_.Start();
  }

  Outcome RunAnother(const std::string& run_dir, const std::string& state_dir) {
    return RunProgram({Runfile("daemon/nicd"), "--run-dir", run_dir, "--state-dir", state_dir});
  }
};

TEST_F(Restart, AReaderCarriesOnAfterOneResetWithItsHeldPacketsIntact) {
  AddFlow();
  Reader reader(nicd_.Client(), kFlow, {.hold = true});
  ASSERT_TRUE(SendTo(reader, 300));
  Crash();
  ASSERT_TRUE(WaitUntil([&] { return reader.tally().resets == 1; }));
  ASSERT_TRUE(SendTo(reader, 300));
  nicd_.RemoveFlow(kFlow);
  EXPECT_TRUE(reader.EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_EQ(reader.tally().resets, 1);
  EXPECT_EQ(reader.tally().rechecked, 600);
}

TEST_F(Restart, FlowsReturnAsTheyWereAndRuleIdsAreNotReused) {
  AddFlow({"--queues", "3", "--buffer", "1M", "--allow-user", "nobody", "--compress"});
  nicd_.AddFlow({"--all", "--mirror", "--buffer", "1M"});
  nicd_.AddFlow({"--tcp", "1", "--buffer", "1M", "--name", "emptied"});
  nicd_.AddFlow({"--tcp", "2", "--buffer", "1M"});
  nicd_.RemoveFlow("tcp-2");
  nicd_.Call<v1::RemoveRulesResponse>({"remove-rule", "emptied", "1"});
  nicd_.Call<v1::AddRulesResponse>({"add-rule", kFlow, "--ethertype", "0x88f7,0x88cc"});
  nicd_.Call<v1::RemoveRulesResponse>({"remove-rule", kFlow, "3"});
  const std::string before = Listing();
  const size_t rules = nicd_.model().Rules().size();
  Crash();
  EXPECT_EQ(Listing(), before);
  EXPECT_EQ(nicd_.model().Rules().size(), rules);
  EXPECT_EQ(nicd_.Call<v1::AddRulesResponse>({"add-rule", kFlow, "--udp", "9"}).rules(0).id(), 4);
}

TEST_F(Restart, EveryAcknowledgedFlowSurvivesAKillAtAnyMoment) {
  std::vector<std::string> acknowledged;
  int port = 0;
  for (int round = 0; round < 8; ++round) {
    std::jthread killer([&, pid = nicd_.process().pid()] {
      usleep(20000 + 7300 * round);
      kill(pid, SIGKILL);
    });
    while (nicd_.Nicctl({"add-flow", "--buffer", "256K", "--udp", std::to_string(++port)}).status ==
           0) {
      acknowledged.push_back("udp-" + std::to_string(port));
    }
    killer.join();
    Crash();
    const v1::ListFlowsResponse listed = Flows();
    std::vector<std::string> up;
    for (const v1::Flow& flow : listed.flows()) {
      EXPECT_EQ(flow.state(), "up");
      up.push_back(flow.name());
    }
    for (const std::string& name : acknowledged) EXPECT_EQ(std::ranges::count(up, name), 1) << name;
  }
}

TEST_F(Restart, ADiskThatTakesNothingRefusesTheChangeAndKeepsTheOldState) {
  AddFlow({"--buffer", "1M"});
  const std::string before = Listing();
  const size_t rules = nicd_.model().Rules().size();
  std::filesystem::create_directory(nicd_.state_dir() + "/new.tmp");  // No file can be written now.
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-flow", "--udp", "1"}), {"state directory"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-rule", kFlow, "--udp", "1"}), {"state directory"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"remove-rule", kFlow, "1"}), {"state directory"}));
  EXPECT_EQ(Listing(), before);
  EXPECT_EQ(nicd_.model().Rules().size(), rules);
  Crash();
  EXPECT_EQ(Listing(), before);
}

TEST_F(Restart, AFullDiskIsNamed) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: mounts a small file system";
  nicd_.Stop();
  ASSERT_EQ(unshare(CLONE_NEWNS), 0);
  ASSERT_EQ(RunProgram({"mount", "--make-rprivate", "/"}).status, 0);
  ASSERT_EQ(
      RunProgram({"mount", "-t", "tmpfs", "-o", "size=64k", "none", nicd_.state_dir()}).status, 0);
  nicd_.Start();
  AddFlow({"--buffer", "1M"});
  Put(nicd_.state_dir() + "/ballast", std::string(1 << 20, 'x'));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-flow", "--udp", "1"}), {"No space left", "free some"}));
  Crash();
  EXPECT_EQ(Flows().flows_size(), 1);
  nicd_.Stop();
  RunProgram({"umount", nicd_.state_dir()});
}

TEST_F(Restart, WhatCannotBeRestoredIsDownUntilItsDeviceReturns) {
  AddFlow();
  Reader reader(nicd_.Client(), kFlow);
  nicd_.options().nicsim = {"--fault", "no-device"};
  Crash();
  EXPECT_EQ(Flows().flows(0).state(), "down");
  EXPECT_TRUE(Contains(Flows().flows(0).state_reason(), "no device"));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"add-flow", "--udp", "1", "--name", kFlow}), {"already"}));
  nicd_.model().Inject({nicsim::Fault::kDeviceReturn});
  ASSERT_TRUE(WaitUntil([&] { return reader.tally().resets == 1; }));
  EXPECT_TRUE(SendTo(reader, 10));
}

TEST_F(Restart, NewerStateIsRefusedUntouchedAndADamagedFileCostsOnlyItsFlow) {
  AddFlow({"--buffer", "1M"});
  nicd_.AddFlow({"--udp", "1", "--buffer", "1M"});
  EXPECT_TRUE(FailsWith(RunAnother(nicd_.dir() / "other", nicd_.state_dir()),
                        {"another nicd", "--state-dir"}));
  nicd_.Stop();
  const std::string file = nicd_.state_dir() + "/flow.udp-1";
  const std::string good = ReadFile(file);
  const std::string newer = absl::StrReplaceAll(good, {{"nicd-state 1", "nicd-state 2"}});
  Put(file, newer);
  EXPECT_TRUE(FailsWith(RunAnother(nicd_.run_dir(), nicd_.state_dir()), {"version 2", "newer"}));
  EXPECT_EQ(ReadFile(file), newer);

  Put(file, good.substr(0, good.size() - 1));
  nicd_.Start();
  EXPECT_TRUE(Contains(Flows().flows(0).state_reason(), "damaged"));
  EXPECT_EQ(Flows().flows(1).state(), "up");
  nicd_.RemoveFlow("udp-1");
  EXPECT_FALSE(std::filesystem::exists(file));
}

// Every later release must read these bytes.
TEST_F(Restart, ReadsFormatVersion1) {
  using namespace std::string_literals;
  nicd_.Stop();
  Put(nicd_.state_dir() + "/interface.card",
      "nicd-state 1 372fd6ad\n\012\014\060\060\060\060:\065\061:\060\060.\060\022\004card\032\004auto\040\001"s);
  Put(nicd_.state_dir() + "/flow.feed",
      "nicd-state 1 35c4b10d\n\012\033\012\004feed\022\004card\032\015\010\005\032\003udp\042\004\010\065\020\065\021\001\002\003\004\005\006\007\010\030\007"s);
  nicd_.Start();
  const v1::Flow flow = Flows().flows(0);
  EXPECT_EQ(flow.state(), "up");
  EXPECT_EQ(flow.id(), "0807060504030201");
  EXPECT_EQ(flow.spec().rules(0).id(), 5);
  EXPECT_EQ(flow.spec().rules(0).dst_ports().first(), 53);
}

TEST_F(Restart, SystemdHearsOfStartLifeAndStop) {
  const shm::Fd systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  (nicd_.dir() / "notify").copy(address.sun_path, sizeof address.sun_path - 1);
  Checked(bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  nicd_.options().environment = {std::string("NOTIFY_SOCKET=") + address.sun_path,
                                 "WATCHDOG_USEC=2000000"};
  Crash();
  const auto hears = [&](std::string_view word) {
    return WaitUntil([&] {
      std::array<char, 64> text = {};
      return recv(systemd.get(), text.data(), text.size() - 1, MSG_DONTWAIT) > 0 &&
             text.data() == word;
    });
  };
  EXPECT_TRUE(hears("READY=1"));
  EXPECT_TRUE(hears("WATCHDOG=1"));
  nicd_.Stop();
  EXPECT_TRUE(hears("STOPPING=1"));
}

class Configured : public Restart {
 protected:
  std::string path() { return nicd_.dir() / "nicd.toml"; }

  void StartWith(const std::string& text) {
    Put(path(), text);
    nicd_.options().flags = {"--config", path()};
    Crash();
  }

  void Reload(const std::string& text, const std::string& logged = "reloaded the") {
    const size_t seen = nicd_.process().err().size();
    Put(path(), text);
    nicd_.process().Signal(SIGHUP);
    ASSERT_TRUE(WaitUntil([&] { return Contains(nicd_.process().err().substr(seen), logged); }));
  }

  Outcome Check(const std::string& text) {
    Put(path(), text);
    return RunProgram({Runfile("daemon/nicd"), "--check", "--config", path()});
  }
};

TEST_F(Configured, AMistypedFlagIsNamed) {
  const Outcome outcome = RunProgram({Runfile("daemon/nicd"), "--confg", path()});
  EXPECT_TRUE(FailsWith(outcome, {"nicd: unknown option '--confg' (did you mean --config?)"}));
  EXPECT_EQ(outcome.status, 2);
}

TEST_F(Configured, ReloadTouchesOnlyWhatChanged) {
  StartWith(
      "[[flow]]\nudp = 12345\n[[flow]]\nudp = 1\nbuffer = '1M'\n[[flow]]\nudp = 2\nbuffer = "
      "'1M'\n");
  nicd_.AddFlow({"--udp", "3", "--buffer", "1M"});
  Reader kept(nicd_.Client(), kFlow);
  Reader rebuilt(nicd_.Client(), "udp-1");
  Reader removed(nicd_.Client(), "udp-2");
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"remove-flow", kFlow}), {"configuration file"}));
  Reload("[[flow]]\nudpp = 1\n", "not reloaded");
  EXPECT_EQ(Flows().flows_size(), 4);

  Reload("[[flow]]\nudp = [12345, 7]\n[[flow]]\nudp = 1\nbuffer = '2M'\n");
  EXPECT_TRUE(removed.EndsWith(NICD_END_FLOW_REMOVED));
  EXPECT_TRUE(WaitUntil([&] { return rebuilt.tally().resets == 1; }));
  ASSERT_TRUE(SendTo(kept, 10));
  EXPECT_EQ(kept.tally().resets, 0);
  EXPECT_EQ(Flows().flows(1).spec().rules_size(), 2);

  Crash();
  EXPECT_TRUE(WaitUntil([&] { return kept.tally().resets == 1; }));
  EXPECT_EQ(Flows().flows_size(), 3);
  nicd_.options().flags = {};
  Crash();
  ASSERT_EQ(Flows().flows_size(), 1);  // The file's flows are not saved.
  EXPECT_EQ(Flows().flows(0).state(), "up");
}

TEST_F(Configured, ReadsTheSameHoweverItIsWritten) {
  StartWith(
      "[[interface]]\ndevice = 'mlx5_0'\nname = 'card'\nrx_mode = 'legacy'\n"
      "[[flow]]\ninterface = 'card'\nudp = 53\ndst = '2001:db8::a'\nbuffer = 4194304\nallow_user = "
      "'nobody'\n");
  const std::string expected = Listing();
  EXPECT_TRUE(Contains(expected, "2001:db8::a"));
  for (const std::string size : {"4M", "\"4 MiB\"", "4mb # Enough."}) {
    StartWith(
        "\xef\xbb\xbf[[Interface]]\r\nDevice = 'MLX5_0'\r\nNAME = 'card'\r\nRx-Mode = 'Legacy'\r\n"
        "[[FLOW]]\r\nInterface = 'CARD'\r\nUDP = '53'\r\nALLOW_USER = 'Nobody'\r\nDst = "
        "['2001:DB8::A']\r\nBuffer = " +
        size + "\r\n");
    EXPECT_EQ(Listing(), expected) << size;
  }
}

TEST_F(Configured, TuningReachesTheCardFromFileFlagsAndSavedState) {
  const auto tuning = [&] {
    const nicsim::Stats stats = nicd_.model().GetStats();
    return std::vector{stats.relaxed_regions, stats.delay_drop_queues, stats.padding_queues};
  };
  const std::vector<uint64_t> plain = {1, 0, 0};
  const std::vector<uint64_t> tuned = {0, 1, 1};
  StartWith("[[flow]]\nudp = 1\n");
  EXPECT_EQ(tuning(), plain);
  StartWith(
      "[[interface]]\ndevice = 'mlx5_0'\nNo-Relaxed-Ordering = true\n"
      "[[flow]]\nudp = 1\ndelay_drop = true\nend-padding = true\n");
  EXPECT_EQ(tuning(), tuned);
  StartWith("");
  nicd_.Call<v1::Interface>({"add-interface", "mlx5_0", "--no-relaxed-ordering"});
  AddFlow({"--delay-drop", "--end-padding"});
  EXPECT_EQ(tuning(), tuned);
  Crash();
  EXPECT_EQ(tuning(), tuned);
}

TEST_F(Configured, AnErrorGivesItsLineAndItsRemedy) {
  EXPECT_EQ(Check("").status, 0);
  EXPECT_TRUE(
      FailsWith(Check("\n[[flow]]\nudp = 1\nbufer = '1M'\n"), {"nicd.toml:4:", "'buffer'"}));
  EXPECT_TRUE(FailsWith(Check("[[flows]]\nudp = 1\n"), {"nicd.toml:1:", "'flow'"}));
  EXPECT_TRUE(FailsWith(Check("[[flow]]\n\nudp = 70000\n"), {"nicd.toml:3:", "65535"}));
  EXPECT_TRUE(FailsWith(Check("[[flow]]\nudp = 1\ndst = []\n"), {"nicd.toml:3:", "empty"}));
  EXPECT_TRUE(FailsWith(Check("[[flow]]\nudp = 1\n[[flow]]\nall = true\n"),
                        {"nicd.toml:3:", "overlaps flow udp-1"}));
  EXPECT_TRUE(
      FailsWith(Check("[[flow]]\nudp = 1\ninterface = 'x'\n"), {"nicd.toml:1:", "[[interface]]"}));
  EXPECT_TRUE(FailsWith(Check("\ncores = '3-1'\n"), {"nicd.toml:2:", "2,4-7"}));
  EXPECT_TRUE(FailsWith(Check("\n\ncores = \n"), {"nicd.toml:3:", "not TOML"}));
}

}  // namespace
}  // namespace nicd::test
