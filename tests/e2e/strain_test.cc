// Nothing slow stalls anything else, and running out gives a refusal that names the limit.
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/e2e/control.h"
#include "tests/support/capture_file.h"
#include "tests/support/hindrance.h"

namespace nicd::test {
namespace {

class Systemd {
 public:
  explicit Systemd(const std::string& path) : path_(path) {
    sockaddr_un address = {.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    Checked(bind(fd_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  }
  Args Environment() const { return {"NOTIFY_SOCKET=" + path_, "WATCHDOG_USEC=400000"}; }

  // Passes over what has been said already.
  bool Hears(std::string_view word) const {
    while (recv(fd_.get(), nullptr, 0, MSG_DONTWAIT) == 0) continue;
    return WaitUntil([&] {
      std::array<char, 64> text = {};
      recv(fd_.get(), text.data(), text.size() - 1, MSG_DONTWAIT);
      return std::string_view(text.data()).starts_with(word);
    });
  }

 private:
  const std::string path_;
  const shm::Fd fd_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

class Strain : public Controlled {
 protected:
  void SetUp() override {
    nicd_.emplace(DaemonOptions{.environment = hindrance_.Environment()});
    nicd().AddFlow({"--name", "f", "--udp", "1", "--buffer", "4M"});
  }

  // A daemon of its own, with no model.
  Args Bare(const std::string& name) {
    return {Runfile("daemon/nicd"), "--run-dir", nicd().dir() / name};
  }

  // Returns whether it started. If not, it must have said so and exited.
  static bool StartsOrRefuses(const Args& command, const ProcessOptions& options,
                              const char* limit) {
    Process daemon(command, options);
    EXPECT_TRUE(
        WaitUntil([&] { return Contains(daemon.err(), " is ready") || !daemon.Running(); }));
    if (!daemon.Running()) {
      EXPECT_TRUE(FailsWith(daemon.Wait(), {limit}));
      return false;
    }
    EXPECT_EQ(
        RunProgram({Runfile("tools/nicctl/nicctl"), "--run-dir", command.back(), "stats"}).status,
        0);
    daemon.Signal(SIGTERM);
    EXPECT_EQ(daemon.Wait().status, 0);
    return true;
  }

  void CapAddressSpace(uint64_t more) {
    const pid_t pid = nicd().process().pid();
    const uint64_t bytes = (std::stoull(ProcStatus(pid, "VmSize")) << 10) + more;
    const rlimit limit = {bytes, bytes};
    Checked(prlimit(pid, RLIMIT_AS, &limit, nullptr), "prlimit");
  }

  Hindrance hindrance_;
};

class Slow : public Strain, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Step, Slow, testing::Values("fsync", "names", "pool"));

TEST_P(Slow, ReadersSendersStatsAndTheWatchdogGoOnWhileAChangeWaits) {
  const Systemd systemd(nicd().dir() / "notify");
  nicd().options().environment = Join(hindrance_.Environment(), systemd.Environment());
  Crash();
  hindrance_.Set(GetParam());
  Process change(
      {Runfile("tools/nicctl/nicctl"), "add-flow", "--udp", "2", "--allow-user", "nobody"},
      nicd().Client());
  ASSERT_TRUE(WaitUntil([&] { return hindrance_.Holds(); }));
  EXPECT_TRUE(systemd.Hears("WATCHDOG=1"));
  EXPECT_TRUE(Gets(Read("f"), 1));
  client::Sender sender = OpenSender("mlx5_0");
  sender.SendCopy(Stream(0, 1)[0]);
  sender.Flush(kPatience);
  EXPECT_EQ(nicd().Queue("f").received_packets(), 5);
  EXPECT_TRUE(change.Running());
  hindrance_.Clear(GetParam());
  EXPECT_EQ(change.Wait().status, 0);
}

TEST_F(Strain, ALongStartAsksForTimeAndServesTheFlowsThatAreUp) {
  nicd().AddFlow({"--name", "g", "--udp", "2", "--buffer", "1M", "--allow-user", "nobody"});
  Reader& early = Read("f");
  Reader& late = Read("g");
  nicd().Kill();
  const Systemd systemd(nicd().dir() / "notify");
  nicd().options().environment = Join(hindrance_.Environment(), systemd.Environment());
  hindrance_.Set("names");
  const std::jthread meanwhile([&] {
    EXPECT_TRUE(WaitUntil([&] { return early.tally().resets == 1; }));
    EXPECT_TRUE(systemd.Hears("EXTEND_TIMEOUT_USEC="));
    EXPECT_EQ(late.tally().resets, 0);
    hindrance_.Clear("names");
  });
  nicd().Start();
  nicd().options().environment = {};
  EXPECT_TRUE(Gets(late, 2, 1));
  nicd().Stop();
}

TEST_F(Strain, AChangeWhoseDirectoryCannotBeSyncedIsNotOnTheDisk) {
  const std::string before = Listing();
  hindrance_.Set("broken-directory");
  for (const Args& change : std::vector<Args>{{"add-flow", "--udp", "2"},
                                              {"add-rule", "f", "--ethertype", "0x88f7"},
                                              {"set-flow", "f", "--queues", "2"},
                                              {"remove-flow", "f"},
                                              {"remove-interface", "mlx5_0", "--force"}}) {
    EXPECT_TRUE(FailsWith(nicd().Nicctl(change), {"Input/output"})) << change[0];
    EXPECT_EQ(Listing(), before) << change[0];
  }
  hindrance_.Clear("broken-directory");
  Crash();
  EXPECT_EQ(Listing(), before);
}

TEST_F(Strain, PoolsAreAddedUpBeforeAnyIsMade) {
  CapAddressSpace(1 << 30);
  hindrance_.Set("pool");
  Process change({Runfile("tools/nicctl/nicctl"), "add-flow", "--udp", "2", "--queues", "64",
                  "--buffer", "32M"},
                 nicd().Client());
  EXPECT_TRUE(WaitUntil([&] { return !change.Running() || hindrance_.Holds(); }));
  EXPECT_FALSE(hindrance_.Holds());
  hindrance_.Clear("pool");
  EXPECT_TRUE(FailsWith(change.Wait(), {"RLIMIT_AS", "--buffer"}));
}

TEST_F(Strain, RulesThatWouldOutgrowMemoryAreRefused) {
  const std::string file = nicd().dir() / "one.pcap";
  WriteCapture(file, Stream(0, 1));
  Do({"add-interface", "pcap:" + file});
  CapAddressSpace(256 << 20);
  std::vector<std::string> ranges;
  for (int i = 0; i < 2000; ++i) ranges.push_back(absl::StrCat(i * 32 + 1, "-", i * 32 + 30));
  Outcome outcome;
  int added = 0;
  for (; outcome.status == 0 && added < 64; ++added) {
    outcome = nicd().Nicctl({"add-flow", "--interface", "one", "--buffer", "256K", "--vlan",
                             absl::StrCat(added), "--udp", absl::StrJoin(ranges, ",")});
  }
  EXPECT_TRUE(FailsWith(outcome, {"RLIMIT_AS"}));
  EXPECT_GT(added, 2);
  EXPECT_EQ(FlowsUp(), added);
  Do({"remove-interface", "one", "--force"});
}

TEST_F(Strain, AStartThatIsShortOfDescriptorsSaysSo) {
  int started = 0;
  for (int limit = 6; started < 3 && limit < 100 && !HasFailure(); ++limit) {
    SCOPED_TRACE(limit);
    started += StartsOrRefuses(Join({"prlimit", absl::StrCat("--nofile=", limit)}, Bare("few")), {},
                               "ulimit -n");
  }
  EXPECT_EQ(started, 3);
}

TEST_F(Strain, AStartThatIsShortOfMappingsSaysSo) {
  int started = 0;
  for (int left = 4; started < 3 && left < 400 && !HasFailure(); left += 7) {
    SCOPED_TRACE(left);
    const Args environment =
        Join(hindrance_.Environment(), {absl::StrCat("HINDER_MAPPINGS_LEFT=", left)});
    started += StartsOrRefuses(Bare("few"), {.environment = environment}, "max_map_count");
  }
  EXPECT_EQ(started, 3);
}

TEST_F(Strain, AFileThatNestsTooDeeplyIsRefusedInEverySpelling) {
  StartWith("");
  const auto repeat = [](const std::string& text) {
    return absl::StrJoin(Args(100'000, text), "");
  };
  for (const std::string& text :
       {repeat("a.") + "a = 1\n", "[" + repeat("a.") + "a]\n", "[[" + repeat("'a' . ") + "a]]\n",
        "x = '''a''''\n" + repeat("\"\\\"\".") + "a = 1\n", "a = {" + repeat("a.") + "a = 1}\n",
        "a = " + repeat("["), "a = " + repeat("{a=")}) {
    Put(path(), text);
    EXPECT_TRUE(FailsWith(RunProgram({Runfile("daemon/nicd"), "--check", "--config", path()}),
                          {"nicd.toml:", "limit is 16"}));
    Hangup(text, "not reloaded");
  }
  const std::string dots(40, '.');
  Hangup("# " + dots + "\n" + FileFlow("a" + dots, "[2,\n3]"));
  EXPECT_EQ(FlowsUp(), 2);
}

using StrainOnVeth = OnVeth;

TEST_F(StrainOnVeth, AConnectXWithNoRdmaDeviceYetIsWaitedFor) {
  const Hindrance hindrance;
  hindrance.Set("connectx");
  nicd().options().environment = hindrance.Environment();
  Crash();
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"add-interface", "near"}), {"mlx5_ib", "--driver xdp"}));
  Do({"add-interface", "near", "--driver", "xdp"});
}

}  // namespace
}  // namespace nicd::test
