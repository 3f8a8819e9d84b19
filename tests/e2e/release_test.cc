// An upgrade from release 0.1.0, whose own programs ./dev test builds and names in NICD_RELEASE.
#include <filesystem>

#include "tests/e2e/control.h"
#include "tests/support/capture_file.h"

namespace nicd::test {
namespace {

class Upgrade : public Controlled {
 protected:
  void SetUp() override {
    const char* directory = getenv("NICD_RELEASE");
    if (directory == nullptr) GTEST_SKIP() << "needs the release: its commit, in git's history";
    release_ = directory;
    nicd_.emplace(DaemonOptions{.program = release_ + "/nicd"});
  }

  Args Old(const Args& arguments) const { return Join({release_ + "/nicctl"}, arguments); }
  std::string DoOld(const Args& arguments) {
    const Outcome outcome = RunProgram(Old(arguments), nicd().Client());
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }
  void SwitchToTheNewDaemon() {
    nicd().options().program.clear();
    Crash();
  }

  std::map<std::string, std::string> SavedFiles() {
    std::map<std::string, std::string> files;
    for (const auto& file : std::filesystem::directory_iterator(nicd().state_dir())) {
      const std::string name = file.path().filename();
      if (name.starts_with("flow.") || name.starts_with("interface."))
        files[name] = ReadFile(file.path());
    }
    return files;
  }

  std::string release_;
};

TEST_F(Upgrade, ItsStateAndItsFileOpenWholeAndUnchanged) {
  DoOld({"add-interface", "mlx5_0", "--name", "card", "--rx-mode", "legacy", "--allow-send-user",
         "nobody"});
  StartWith("[[flow]]\nudp = [7, 8]\nbuffer = 1M\nAllow_User = 'Nobody'\n");
  DoOld({"add-flow", "--name", "f", "--udp", "1,2", "--queues", "3", "--buffer", "1M",
         "--allow-group", "0"});
  DoOld({"add-flow", "--name", "m", "--mirror", "--all", "--buffer", "1M"});
  DoOld({"add-flow", "--name", "n", "--mirror", "--udp", "1", "--buffer", "1M"});
  DoOld({"add-rule", "f", "--ethertype", "0x88f7"});
  DoOld({"remove-rule", "f", "2"});
  Crash();
  const auto listing = [&] {
    return DoOld({"--json", "list-flows"}) + DoOld({"--json", "list-interfaces"});
  };
  const std::string before = listing();
  const auto files = SavedFiles();
  SwitchToTheNewDaemon();
  EXPECT_EQ(listing(), before);
  EXPECT_EQ(SavedFiles(), files);
  EXPECT_TRUE(Contains(DoOld({"--json", "add-rule", "f", "--udp", "9"}), "\"id\":4"));
}

TEST_F(Upgrade, ItsClientsGoOnThroughTheUpgradeAndARebuild) {
  StartWith(FileFlow("f", "12345"));
  const std::string file = nicd().dir() / "ten.pcap";
  Process capture(Old({"capture", "f", "-w", file, "-c", "10"}), nicd().Client());
  const auto feed = [&](uint64_t first) {
    ASSERT_TRUE(WaitUntil([&] { return nicd().Queue("f").readers_size() == 1; }));
    Offer(Stream(first, 5));
  };
  ASSERT_TRUE(WaitUntil([&] { return Contains(capture.err(), "listening"); }));
  SwitchToTheNewDaemon();
  feed(0);
  Hangup(FileFlow("f", "12345", "buffer = '2M'\n"));
  feed(5);
  EXPECT_TRUE(Contains(capture.Wait().err, "10 packets written"));
  DoOld({"send", "mlx5_0", "-r", file});
  EXPECT_EQ(nicd().model().TakeSent(), Stream(0, 10));
  EXPECT_TRUE(Contains(DoOld({"stats"}), "mlx5_0"));
}

TEST_F(Upgrade, TodaysClientsWorkWithItsDaemonWhichNeverTakesADryRunForAChange) {
  nicd().AddFlow({"--name", "f", "--udp", "1", "--buffer", "1M"});
  Reader& reader = Read("f");
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"remove-flow", "f", "--dry-run"}), {"does not know"}));
  EXPECT_TRUE(Gets(reader, 1));
  SwitchToTheNewDaemon();
  EXPECT_TRUE(Gets(reader, 1, 1));
}

}  // namespace
}  // namespace nicd::test
