// nicctl capture, with its output read by libpcap, tcpdump and tshark.
#include "tests/e2e/capture.h"

namespace nicd::test {
namespace {

TEST_F(Capture, PipesIntoTcpdump) {
  AddFlow();
  const Outcome outcome =
      Record("$capture -c 50 -w - | tcpdump -nr - | grep -c 12345", Stream(0, 50));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "50\n");
  EXPECT_TRUE(Contains(outcome.err, "50 packets written, 0 lost"));
}

TEST_F(Capture, TsharkSeesTheSnapLengthAndTheTrueLength) {
  AddFlow();
  const Outcome outcome =
      Record("$capture -c 2 -s 96 -w - | tshark -nr - -T fields -e frame.cap_len -e frame.len",
             {FrameBuilder().Numbered(0, 80), FrameBuilder().Numbered(1, 1400)});
  EXPECT_EQ(outcome.out, "80\t80\n96\t1400\n") << outcome;
}

TEST_F(Capture, EndsWhenItsPipeClosesThoughNoPacketComes) {
  AddFlow();
  const Outcome outcome = Start("$capture -w - | head -c 24 >/dev/null").Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "listening on udp-12345\n0 packets written, 0 lost\n");
}

TEST_F(Capture, JoinsChainedPackets) {
  nicd_.Call<v1::Interface>({"add-interface", "mlx5_0", "--rx-mode", "legacy"});
  AddFlow({"--stride", "512"});
  const std::vector<Frame> frames = Stream(0, 40, {}, 600, 9000);
  EXPECT_EQ(Record("exec $capture -c 40 -w a.pcap", frames).status, 0);
  EXPECT_TRUE(ReadFrames(Files()) == frames);
}

TEST_F(Capture, RotatesBySizeAndSparesAnEarlierRun) {
  AddFlow();
  const std::vector<Frame> frames = Stream(0, 100, {}, 1000, 1000);  // 8 to a file.
  EXPECT_EQ(Record("exec $capture -c 100 -w a.pcap --rotate-size 8K", frames).status, 0);
  ASSERT_EQ(Files().size(), 13u);
  for (const std::string& path : Files()) EXPECT_LE(std::filesystem::file_size(path), 8192u);

  const Outcome outcome =
      Record("exec $capture -c 100 -w a.pcap --rotate-size 8K --keep 2", frames);
  EXPECT_TRUE(Contains(outcome.err, "100 packets written"));
  EXPECT_EQ(Files().back(), out_ / "a-000025.pcap");
  std::vector<Frame> expected = frames;
  expected.insert(expected.end(), frames.end() - 12, frames.end());
  EXPECT_TRUE(ReadFrames(Files()) == expected);
}

TEST_F(Capture, RotatesByTime) {
  AddFlow();
  Process& capture = Start("exec $capture -w a.pcap --rotate-seconds 1");
  ASSERT_TRUE(WaitUntil([&] {
    Send(1);
    return Files().size() >= 2;
  }));
  nicd_.RemoveFlow(kFlow);
  EXPECT_EQ(capture.Wait().status, 0);
  const std::vector<Frame> frames = ReadFrames(Files());
  EXPECT_TRUE(frames == Stream(0, frames.size()));
  EXPECT_GT(frames.size(), ReadFrames({Files()[0]}).size());
}

TEST_F(Capture, ReportsItsDrops) {
  AddFlow({"--buffer", "2M"});
  Process& capture = Start("exec $capture -w a.pcap");
  capture.Pause();
  Send(5000);
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).received_packets() == sent_; }));
  capture.Signal(SIGCONT);
  nicd_.RemoveFlow(kFlow);
  const Outcome outcome = capture.Wait();
  const size_t written = ReadFrames(Files()).size();
  EXPECT_LT(written, sent_);
  EXPECT_TRUE(Contains(outcome.err, std::to_string(written) + " packets written, " +
                                        std::to_string(sent_ - written) + " lost"));
}

TEST_F(Capture, AFullDiskLeavesWholePackets) {
  if (RunProgram({"unshare", "--mount", "true"}).status != 0) GTEST_SKIP() << "needs root: mounts";
  AddFlow();
  const Outcome outcome = Record(
      "mkdir d && mount -t tmpfs -o size=64k none d || exit; $capture -w d/a.pcap; status=$?; "
      "cp d/a.pcap .; exit $status",
      Stream(0, 100, {}, 1000, 1000), {"unshare", "--mount"});
  EXPECT_TRUE(FailsWith(outcome, {"d/a.pcap: No space left on device", "64 packets written"}));
  EXPECT_TRUE(ReadFrames({out_ / "a.pcap"}) == Stream(0, 64, {}, 1000, 1000));
}

TEST_F(Capture, RedirectedOutputIsCutToWholePacketsToo) {
  AddFlow();
  const Outcome outcome =
      Record("ulimit -f 8; exec $capture -w - >a.pcap", Stream(0, 20, {}, 1000, 1000));
  EXPECT_TRUE(FailsWith(outcome, {"standard output: File too large"}));
  EXPECT_TRUE(ReadFrames(Files()) == Stream(0, 8, {}, 1000, 1000));
}

TEST_F(Capture, RefusesFlagsThatConflict) {
  const Args to_file = {"capture", kFlow, "-w", out_ / "a.pcap"};
  EXPECT_TRUE(FailsWith(nicd_.Nicctl(Join(to_file, {"--keep", "2"})), {"--keep needs"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl(Join(to_file, {"--rotate-size", "100"})), {"4 KiB"}));
  EXPECT_TRUE(FailsWith(nicd_.Nicctl({"capture", kFlow, "-w", "-", "--rotate-seconds", "1"}),
                        {"only files"}));
  EXPECT_TRUE(Files().empty());
}

}  // namespace
}  // namespace nicd::test
