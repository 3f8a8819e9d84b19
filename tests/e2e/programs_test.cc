// The programs that users run beside the daemon.
#include <pcap/pcap.h>

#include <csignal>

#include "tests/e2e/fixture.h"
#include "tests/support/capture_file.h"

namespace nicd::test {
namespace {

struct Capture {
  std::vector<Frame> frames;
  std::vector<uint64_t> nanoseconds;
};

Capture ReadCapture(const std::string& path) {
  char error[PCAP_ERRBUF_SIZE];
  const Pcap file(
      pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, error),
      pcap_close);
  if (!file) throw std::runtime_error(error);
  EXPECT_EQ(pcap_datalink(file.get()), DLT_EN10MB);
  Capture capture;
  pcap_pkthdr* header = nullptr;
  const uint8_t* bytes = nullptr;
  int result = 0;
  while ((result = pcap_next_ex(file.get(), &header, &bytes)) == 1) {
    EXPECT_EQ(header->len, header->caplen);
    capture.frames.emplace_back(bytes, bytes + header->caplen);
    capture.nanoseconds.push_back(header->ts.tv_sec * 1'000'000'000 + header->ts.tv_usec);
  }
  EXPECT_EQ(result, PCAP_ERROR_BREAK) << pcap_geterr(file.get());
  return capture;
}

using Programs = EndToEnd;

TEST_F(Programs, CaptureFinishesItsFileAtACountASignalOrTheEnd) {
  constexpr uint64_t kTime = 1'900'000'000'123'456'789;
  nicd_.model().SetClock(kTime);
  AddFlow();
  const auto command = [&](const std::string& file) {
    return Args{Runfile("tools/nicctl/nicctl"), "capture", kFlow, "-w", nicd_.dir() / file};
  };
  Process counted(Join(command("counted"), {"-c", "100"}), nicd_.Client());
  Process interrupted(command("interrupted"), nicd_.Client());
  Process ended(command("ended"), nicd_.Client());
  for (Process* capture : {&counted, &interrupted, &ended}) {
    ASSERT_TRUE(WaitUntil([&] { return Contains(capture->err(), "listening on udp-12345"); }));
  }
  const std::vector<Frame> frames = Stream(0, 300, {}, 60, 9018);
  Offer(frames);
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).received_packets() == frames.size(); }));

  interrupted.Signal(SIGINT);
  EXPECT_EQ(interrupted.Wait().status, 0);
  EXPECT_EQ(counted.Wait().status, 0);
  nicd_.RemoveFlow(kFlow);
  EXPECT_EQ(ended.Wait().status, 0);

  EXPECT_TRUE(ReadCapture(nicd_.dir() / "counted").frames == Stream(0, 100, {}, 60, 9018));
  EXPECT_TRUE(ReadCapture(nicd_.dir() / "interrupted").frames == frames);
  const Capture all = ReadCapture(nicd_.dir() / "ended");
  ASSERT_TRUE(all.frames == frames);
  EXPECT_NEAR(static_cast<int64_t>(all.nanoseconds.back() - kTime), 0, 10);  // A tick is 6.4 ns.
}

TEST(Replay, HasNotRunOutWhenAReaderComes) {
  const TempDir dir;
  const std::vector<Frame> frames = Stream(0, 10);
  WriteCapture(dir / "in", frames);
  Daemon nicd({.nicsim = {"--replay", dir / "in"}});
  nicd.AddFlow({"--udp", "12345"});
  ASSERT_TRUE(WaitUntil([&] { return nicd.Queue(kFlow).received_packets() > frames.size(); }));

  ASSERT_EQ(nicd.Nicctl({"capture", kFlow, "-c", "35", "-w", dir / "out"}).status, 0);
  const std::vector<Frame> captured = ReadCapture(dir / "out").frames;
  ASSERT_EQ(captured.size(), 35);
  size_t next = std::ranges::find(frames, captured[0]) - frames.begin();
  for (const Frame& frame : captured) EXPECT_TRUE(frame == frames[next++ % frames.size()]);
}

TEST_F(Programs, TheExampleReceiverReceives) {
  AddFlow();
  Process receiver({Runfile("client/receiver")}, nicd_.Client());
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).readers_size() == 1; }));
  Offer({FrameBuilder().With(Frame(100)), FrameBuilder({.dst = "2001:db8::2"}).With(Frame(8000))});
  const std::string expected = "100 bytes of UDP payload\n8000 bytes of UDP payload\n";
  EXPECT_TRUE(WaitUntil([&] { return receiver.out() == expected; })) << receiver.out();
  nicd_.RemoveFlow(kFlow);
  EXPECT_EQ(receiver.Wait().status, 0);
  EXPECT_TRUE(
      FailsWith(RunProgram({Runfile("client/receiver")}, nicd_.Client()), {"unknown flow", kFlow}));
}

}  // namespace
}  // namespace nicd::test
