// nicctl capture as a recorder: pcapng, resuming, and the flags for leaving it running.
#include <fstream>

#include "absl/strings/str_split.h"
#include "tests/e2e/capture.h"

namespace nicd::test {
namespace {

// The options of each interface statistics block that hold 64-bit counts, by their codes.
std::vector<std::map<uint16_t, uint64_t>> Statistics(const std::string& path) {
  const std::string file = ReadFile(path);
  const auto read = [&]<typename T>(size_t at, T value) {
    std::memcpy(&value, &file.at(at), sizeof value);
    return value;
  };
  std::vector<std::map<uint16_t, uint64_t>> blocks;
  for (size_t at = 0; at < file.size(); at += read(at + 4, 0U)) {
    if (read(at, 0U) != 5) continue;
    auto& options = blocks.emplace_back();
    for (size_t option = at + 20; read(option, uint16_t{}) != 0;
         option += 4 + (read(option + 2, uint16_t{}) + 3) / 4 * 4) {
      options[read(option, uint16_t{})] = read(option + 4, uint64_t{});
    }
  }
  return blocks;
}
constexpr uint16_t kReceived = 4, kDropped = 5, kWritten = 8;

class Recorder : public Capture {
 protected:
  void AwaitQueue() {
    ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).received_packets() == sent_; }));
  }
  Outcome Stop(Process& capture) {
    capture.Signal(SIGINT);
    capture.Signal(SIGCONT);
    return capture.Wait();
  }
  Outcome Run(const Args& flags) { return nicd_.Nicctl(Join({"capture", kFlow}, flags)); }
};

TEST_F(Recorder, PcapngAccountsForEveryPacketAndWiresharkReadsIt) {
  AddFlow({"--buffer", "2M"});
  Process& capture = Start("exec $capture -w a.pcapng");
  capture.Pause();
  Send(3000);
  AwaitQueue();
  nicd_.model().Inject({nicsim::Fault::kPortDrops, 1});
  nicd_.Stats();
  Send(1);
  nicd_.model().Inject({nicsim::Fault::kRxError});
  Send(1);
  AwaitQueue();
  EXPECT_EQ(Stop(capture).status, 0);

  const std::string path = out_ / "a.pcapng";
  EXPECT_TRUE(Contains(RunProgram({"capinfos", path}).out, "Number of stat entries = 1"));
  const Outcome tshark = RunProgram({"tshark", "-nr", path, "-T", "fields", "-e",
                                     "frame.drop_count", "-e", "frame.comment", "-e", "frame.len"});
  ASSERT_EQ(tshark.status, 0) << tshark;
  const std::vector<Frame> frames = ReadFrames({path});
  uint64_t number = 0;
  auto frame = frames.begin();
  for (const absl::string_view line : absl::StrSplit(tshark.out, '\n', absl::SkipEmpty())) {
    number += std::atoi(std::string(line.substr(0, line.find('\t'))).c_str());
    EXPECT_EQ(Contains(std::string(line), "unknown size before this packet: overrun"),
              number == 3000);
    ASSERT_TRUE(*frame++ == Stream(number++, 1)[0]);
  }
  EXPECT_EQ(number, 3001);
  EXPECT_LT(frames.size(), 3000);
  auto statistics = Statistics(path).at(0);
  EXPECT_EQ(statistics[kWritten], frames.size());
  EXPECT_EQ(statistics[kDropped], sent_ - frames.size());
  EXPECT_EQ(statistics[kReceived], sent_);

  const v1::FlowStats flow = nicd_.Stats().flows(0);  // The reader has left.
  EXPECT_EQ(flow.dropped_packets(), statistics[kDropped]);
  EXPECT_EQ(flow.uncounted_gaps(), 1);
}

TEST_F(Recorder, EachRotatedFileHasItsOwnStatisticsWithinItsSize) {
  AddFlow();
  Record("exec $capture -c 100 -w a.pcapng --rotate-size 8K", Stream(0, 100));
  for (const std::string& path : Files()) {
    EXPECT_LE(std::filesystem::file_size(path), 8192u);
    EXPECT_EQ(Statistics(path).at(0)[kWritten], ReadFrames({path}).size());
  }
  EXPECT_TRUE(ReadFrames(Files()) == Stream(0, 100));
}

TEST_F(Recorder, PausedOnADefaultFlowItKeepsThreeQuartersOfThePool) {
  AddFlow();
  Process& capture = Start("exec $capture -w a.pcap");
  capture.Pause();
  sent_ = (48 << 20) / 1400 + 1;
  Offer(std::vector(sent_, FrameBuilder().Numbered(0, 1400)));
  AwaitQueue();
  EXPECT_TRUE(Contains(Stop(capture).err, std::to_string(sent_) + " packets written, 0 lost"));
}

TEST_F(Recorder, ResumesAfterACountASignalAndAKillInTheSameFile) {
  AddFlow();
  for (const std::string file : {"a.pcap", "b.pcapng"}) {
    const std::string command = "exec $capture --name " + file + " --resume -w " + file;
    const uint64_t first = sent_;
    Process* capture = &Start(command + " -c 10");
    EXPECT_TRUE(Contains(capture->err(), "no earlier place"));
    Send(100);
    capture->Wait();
    Send(100);
    capture = &Start(command);
    AwaitQueue();
    EXPECT_TRUE(Contains(Stop(*capture).err, "190 packets written, 0 lost"));

    capture = &Start(command);
    capture->Pause();
    Send(100);
    AwaitQueue();
    capture->Signal(SIGKILL);
    capture->Wait();
    std::ofstream(out_ / file, std::ios::app) << "half";
    Send(100);
    ASSERT_TRUE(NoReaders());
    EXPECT_TRUE(Contains(nicd_.Nicctl({"stats"}).out, file));
    EXPECT_EQ(Run({"--name", file, "--resume", "-w", out_ / file, "-c", "200"}).status, 0);
    EXPECT_TRUE(ReadFrames({out_ / file}) == Stream(first, 400));
  }
}

TEST_F(Recorder, AnOverwrittenPlaceIsAnExactGapAndARebuildAnUncountedOne) {
  AddFlow({"--buffer", "2M"});
  Stop(Start("exec $capture --name r -w a.pcap"));
  Send(4000);
  AwaitQueue();
  const Args resume = {"--json", "--name", "r", "--resume", "--duration", "0.01", "-w"};
  const Outcome outcome = Run(Join(resume, {out_ / "b.pcap"}));
  const std::vector<Frame> kept = ReadFrames({out_ / "b.pcap"});
  EXPECT_TRUE(kept == Stream(4000 - kept.size(), kept.size()));
  EXPECT_TRUE(Contains(outcome.out,
                       "\"dropped_overwritten_packets\":" + std::to_string(4000 - kept.size())));

  EXPECT_EQ(nicd_.Nicctl({"set-flow", kFlow, "--buffer", "4M"}).status, 0);
  Offer(Stream(0, 7));
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).received_packets() == 7; }));
  EXPECT_TRUE(Contains(Run(Join(resume, {out_ / "c.pcap"})).out, "\"queue_resets\":1"));
  EXPECT_TRUE(ReadFrames({out_ / "c.pcap"}) == Stream(0, 7));
}

TEST_F(Recorder, ASuccessorWaitsForTheQuotaAndForTheProgramThatHasItsFile) {
  AddFlow({"--readers", "1"});
  std::ofstream(out_ / "slow") << "#!/bin/sh\nsleep 0.3; mv \"$1\" \"$1.done\"\n";
  std::filesystem::permissions(out_ / "slow", std::filesystem::perms::owner_all);
  Process& first = Start("exec $capture --name r -w a.pcap -z ./slow");
  Send(5);
  AwaitQueue();
  Process next({Runfile("tools/nicctl/nicctl"), "capture", kFlow, "--name", "r", "--resume",
                "--wait", "-c", "5", "-w", out_ / "a.pcap"},
               nicd_.Client());
  ASSERT_TRUE(WaitUntil([&] { return Contains(next.err(), "is still reading"); }));
  EXPECT_EQ(Stop(first).status, 0);
  Send(5);
  EXPECT_EQ(next.Wait().status, 0);
  EXPECT_TRUE(ReadFrames({out_ / "a.pcap.done", out_ / "a.pcap"}) == Stream(0, 10));
}

TEST_F(Recorder, AppendingKeepsEarlierStatisticsAndMarksAHoleOfUnknownSize) {
  AddFlow();
  const std::string path = out_ / "a.pcapng";
  Record("exec $capture -c 3 -w a.pcapng", Stream(0, 3));
  std::ofstream(path, std::ios::app) << "half";
  Record("exec $capture -c 2 -w a.pcapng --name r --resume", Stream(3, 2));
  EXPECT_TRUE(ReadFrames({path}) == Stream(0, 5));
  EXPECT_EQ(Statistics(path).size(), 2);
  EXPECT_TRUE(Contains(ReadFile(path), "unknown size before this packet: no earlier place"));
}

TEST_F(Recorder, AfterAFullDiskItResumesWithNoPacketTwice) {
  AddFlow();
  Process& capture = Start("ulimit -f 20; exec $capture --name r -w a.pcap");
  capture.Pause();
  Send(100);
  AwaitQueue();
  EXPECT_EQ(Stop(capture).status, 1);
  EXPECT_EQ(Run({"--name", "r", "--resume", "--duration", "0.01", "-w", out_ / "a.pcap"}).status,
            0);
  EXPECT_TRUE(ReadFrames(Files()) == Stream(0, 100));
}

TEST_F(Recorder, AnIdleTimeDeletesNoFileWithPacketsOrLosses) {
  AddFlow();
  Process& capture = Start("exec $capture -w a.pcapng --rotate-seconds 1 --keep 1");
  capture.Pause();
  Send(3);
  nicd_.model().Inject({nicsim::Fault::kRxError});
  Send(1);
  AwaitQueue();
  capture.Signal(SIGCONT);
  ASSERT_TRUE(WaitUntil([&] { return std::filesystem::exists(out_ / "a-000002.pcapng"); }));
  EXPECT_EQ(Stop(capture).status, 0);
  EXPECT_EQ(Files().size(), 2);
  EXPECT_TRUE(ReadFrames(Files()) == Stream(0, 3));
  EXPECT_EQ(Statistics(Files().at(0)).at(0)[kDropped], 1);
}

TEST_F(Recorder, WaitsForItsFlowAndFilters) {
  Process capture({Runfile("tools/nicctl/nicctl"), "capture", kFlow, "--wait", "--quota", "1M",
                   "-c", "5", "--filter", "udp src port 7", "-w", out_ / "a.pcapng"},
                  nicd_.Client());
  ASSERT_TRUE(WaitUntil([&] { return Contains(capture.err(), "waiting for"); }));
  AddFlow();
  ASSERT_TRUE(WaitUntil([&] { return Contains(capture.err(), "listening on"); }));
  const v1::QueueStats queue = nicd_.Queue(kFlow);
  EXPECT_EQ(queue.readers(0).quota_blocks() * queue.block_bytes(), 1 << 20);
  Send(20);
  Offer(Stream(0, 5, {.src_port = 7}));
  EXPECT_TRUE(Contains(capture.Wait().err, "5 packets written, 0 lost, 20 filtered out"));
  EXPECT_TRUE(ReadFrames(Files()) == Stream(0, 5, {.src_port = 7}));
  EXPECT_EQ(Statistics(Files().at(0)).at(0)[kReceived], 25);
}

TEST_F(Recorder, RotatesWhileIdleAndHandsEachNameToAProgramWithNoShell) {
  AddFlow();
  Process& capture = Start(
      "mkdir done; exec $capture -w '-$(touch x) %Y.pcap' --rotate-seconds 1 --on-close mv "
      "--on-close-arg=-t --on-close-arg done --json");
  const auto done = [&] {
    Args names;
    for (const auto& file : std::filesystem::directory_iterator(out_ / "done"))
      names.push_back(file.path().filename());
    std::ranges::sort(names);
    return names;
  };
  ASSERT_TRUE(WaitUntil([&] { return !done().empty(); }));
  EXPECT_EQ(Stop(capture).status, 0);
  EXPECT_EQ(Files(), Args{out_ / "done"});
  ASSERT_GE(done().size(), 2);
  const std::string stem = done()[0].substr(0, done()[0].size() - 5);
  EXPECT_TRUE(stem.starts_with("-$(touch x) 2")) << stem;
  EXPECT_EQ(done()[1], stem + "_000001.pcap");
}

TEST_F(Recorder, AProgramThatFailsIsReportedAndTheCaptureGoesOn) {
  AddFlow();
  const Outcome outcome =
      Record("exec $capture -c 20 -w a.pcap --rotate-size 8K -z false", Stream(0, 20));
  EXPECT_TRUE(
      FailsWith(outcome, {"false failed on a-000000.pcap: exit status 1", "20 packets written"}));
}

TEST_F(Recorder, RefusesBadFlagsAndChangesNothing) {
  AddFlow();
  const std::string notes = out_ / "notes.pcap";
  std::ofstream(notes) << "these are no capture, but somebody's notes";
  const std::pair<Args, const char*> cases[] = {
      {{"--resume"}, "--resume needs --name"},
      {{"--name", "a\nb"}, "printable ASCII"},
      {{"--name", std::string(64, 'a')}, "up to 63"},
      {{"--filter", "udp port"}, "--filter: "},
      {{"--duration", "-1"}, "seconds"},
      {{"--quota", "1G"}, "no quota left"},
      {{"--on-close", "gzip -9"}, "--on-close-arg"},
      {{"--on-close", "true", "--rotate-size", "1M", "--keep", "2"}, "--keep cannot follow"},
      {{"--name", "r", "--resume"}, "cannot resume in"},
  };
  for (const auto& [flags, cause] : cases)
    EXPECT_TRUE(FailsWith(Run(Join({"-w", notes}, flags)), {cause}));
  EXPECT_EQ(ReadFile(notes), "these are no capture, but somebody's notes");
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"capture", "later", "--wait", "-w", out_ / "no/a.pcap"}),
                        {"No such file"}));
}

}  // namespace
}  // namespace nicd::test
