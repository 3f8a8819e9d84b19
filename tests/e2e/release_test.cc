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

TEST_F(Upgrade, ItsFlowsKeepTheirHashAndANewOneSpreadsBetter) {
  const Args add = {"add-flow", "--name", "f", "--all", "--queues", "8", "--buffer", "1M"};
  const auto spread = [&] {
    for (int i = 0; i < 64; ++i)
      Offer(Stream(i, 1, {.src = "10.0.0." + std::to_string(i % 4), .src_port = uint16_t(i / 4)}));
    std::vector<uint64_t> counts;
    EXPECT_TRUE(WaitUntil([&] { return nicd().Stats().flows(0).received_packets() == 64; }));
    for (int queue = 0; queue < 8; ++queue)
      counts.push_back(nicd().Queue("f", queue).received_packets());
    return counts;
  };
  DoOld(add);
  const std::vector<uint64_t> before = spread();
  SwitchToTheNewDaemon();
  EXPECT_EQ(spread(), before);
  Do({"set-flow", "f", "--buffer", "2M"});
  Crash();
  EXPECT_EQ(spread(), before);
  EXPECT_EQ(Flow("f").spec().hash(), "legacy");
  nicd().RemoveFlow("f");
  DoOld(add);
  EXPECT_EQ(spread(), std::vector<uint64_t>(8, 8));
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

// Its nicctl has the library linked in, and so speaks protocol 1. The rings go round many times.
TEST_F(Upgrade, ItsReaderAndTodaysShareAQueueOfEitherDaemon) {
  constexpr uint64_t kPackets = 10'000;
  nicd().AddFlow({"--name", "f", "--udp", "12345", "--buffer", "2M", "--readers", "8"});
  for (const uint32_t protocol : {1, 2}) {
    if (protocol == 2) SwitchToTheNewDaemon();
    const std::string run_dir = nicd().run_dir();
    EXPECT_EQ(client::Reader("f", {.run_dir = run_dir}).info().protocol_version, protocol);
    const std::string file = nicd().dir() / "old.pcap";
    Process old(Old({"capture", "f", "-w", file, "-c", std::to_string(kPackets)}), nicd().Client());
    ASSERT_TRUE(WaitUntil([&] { return Contains(old.err(), "listening"); }));
    Reader today(nicd().Client(), "f");
    for (uint64_t sent = 0, burst = 1; sent < kPackets; burst = burst == 1 ? 199 : 1) {
      Offer(Stream(sent, burst, {}, 80, 200));
      ASSERT_TRUE(today.Receives(sent += burst));
      ASSERT_TRUE(burst == 1 || WaitUntil([&] {
                    const v1::QueueStats queue = nicd().Queue("f");
                    return std::ranges::none_of(queue.readers(), &v1::ReaderStats::lag_descriptors);
                  }));
    }
    EXPECT_TRUE(Contains(old.Wait().err, "10000 packets written, 0 lost"));
    const Pcap capture(pcap_open_offline(file.c_str(), std::array<char, PCAP_ERRBUF_SIZE>().data()),
                       pcap_close);
    for (const Frame& frame : Stream(0, kPackets, {}, 80, 200)) {
      pcap_pkthdr header = {};
      const uint8_t* bytes = pcap_next(capture.get(), &header);
      ASSERT_TRUE(bytes != nullptr && std::ranges::equal(frame, std::span(bytes, header.caplen)));
    }
  }
}

TEST_F(Upgrade, ItsReaderTakesAGapOfANewReasonAndRidesOutAPause) {
  nicd().AddFlow({"--name", "f", "--udp", "12345", "--buffer", "8M"});
  SwitchToTheNewDaemon();
  Process old(Old({"capture", "f", "-w", nicd().dir() / "old.pcap", "-c", "3000"}),
              nicd().Client());
  ASSERT_TRUE(WaitUntil([&] { return Contains(old.err(), "listening"); }));
  old.Pause();
  Offer(Stream(0, 2000));
  nicd().model().Inject({nicsim::Fault::kPortDrops, 1});
  ASSERT_TRUE(WaitUntil([&] { return nicd().Queue("f").overruns() == 1; }));
  Offer(Stream(2000, 1000));
  old.Signal(SIGCONT);
  const Outcome outcome = old.Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(Contains(outcome.err, "3000 packets written, 0 lost"));
}

TEST_F(Upgrade, ItsDaemonTakesANameAndASkipButCannotResume) {
  nicd().AddFlow({"--name", "f", "--udp", "12345", "--buffer", "1M"});
  const std::string run_dir = nicd().run_dir();
  client::Reader reader("f", {.run_dir = run_dir, .name = "r"});
  Offer(Stream(0, 5));
  ASSERT_TRUE(WaitUntil([&] { return nicd().Queue("f").received_packets() == 5; }));
  EXPECT_THROW(reader.counters(), client::Error);
  EXPECT_EQ(reader.Skip(), 5);
  EXPECT_TRUE(
      FailsWith(nicd().Nicctl({"capture", "f", "--name", "r", "--resume", "-w", "/dev/null"}),
                {"upgrade it to resume"}));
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
