// nicctl send and nicctl loopback, on the model and on veth in a namespace with no way out.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "tests/e2e/fixture.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

constexpr const char* kNear = Network::kNear;
constexpr const char* kFar = Network::kFar;

class Sending : public testing::Test {
 protected:
  // `lengths` are the frames' on the wire, where those were longer than what was captured.
  std::string Capture(const std::vector<Frame>& frames, uint32_t link_type = 1,
                      const std::map<size_t, uint32_t>& lengths = {}) {
    std::string path = nicd_->dir() / ("in" + std::to_string(++files_) + ".pcap");
    std::ofstream out(path);
    const auto put = [&](std::initializer_list<uint32_t> words) {
      out.write(reinterpret_cast<const char*>(words.begin()), 4 * words.size());
    };
    put({0xa1b2c3d4, 0x00040002, 0, 0, 262144, link_type});
    for (size_t i = 0; i < frames.size(); ++i) {
      const uint32_t size = frames[i].size();
      put({0, 0, size, lengths.contains(i) ? lengths.at(i) : size});
      out.write(reinterpret_cast<const char*>(frames[i].data()), size);
    }
    return path;
  }

  void Add(const std::string& device) { nicd_->Call<v1::Interface>({"add-interface", device}); }

  Process Start(const Args& arguments) {
    return Process(Join({Runfile("tools/nicctl/nicctl")}, arguments), nicd_->Client());
  }

  bool Becomes(const std::string& name, const std::string& state) {
    return WaitUntil([&] {
      const auto list = nicd_->Call<v1::ListInterfacesResponse>({"list-interfaces"});
      return std::ranges::any_of(list.interfaces(), [&](const v1::Interface& port) {
        return port.name() == name && port.state() == state;
      });
    });
  }

  bool HasSenders(int count) {
    return WaitUntil([&] {
      int senders = 0;
      const v1::Stats stats = nicd_->Stats();
      for (const v1::InterfaceStats& port : stats.interfaces()) senders += port.senders_size();
      return senders == count;
    });
  }

  int Flows() { return nicd_->Call<v1::ListFlowsResponse>({"list-flows"}).flows_size(); }

  // Runs nicctl, and expects it to leave no flow of its own.
  Outcome Loopback(const Args& arguments) {
    const int before = Flows();
    Outcome outcome = nicd_->Nicctl(Join({"loopback"}, arguments));
    EXPECT_EQ(Flows(), before);
    return outcome;
  }

  std::optional<Network> network_;
  std::optional<Daemon> nicd_;
  int files_ = 0;
};

testing::AssertionResult Says(const Outcome& outcome, const std::string& part) {
  if (outcome.status != 0) return testing::AssertionFailure() << outcome;
  return Contains(outcome.out, part);
}

class Pair : public Sending {
 protected:
  void SetUp() override {
    nicd_.emplace(DaemonOptions{.nicsim = {"--pair"}});
    Add("mlx5_0");
    Add("mlx5_1");
  }

  void CutLink() {
    nicd_->model().Inject({.kind = nicsim::Fault::kLinkDown});
    ASSERT_TRUE(Becomes("mlx5_0", "down"));
  }
};

TEST_F(Pair, SendPlaysAFileUnchangedAsOftenAsAsked) {
  std::vector<Frame> frames = Stream(0, 3000);
  frames[7][24] ^= 1;  // A wrong checksum stays wrong.
  const std::string file = Capture(frames);
  EXPECT_TRUE(Says(nicd_->Nicctl({"send", "mlx5_0", "-r", file, "--loop", "3", "--json"}),
                   R"("sent_packets":9000,"skipped_packets":0,"failed_packets":0})"));
  const std::vector<Frame> sent = nicd_->model().TakeSent();
  ASSERT_EQ(sent.size(), 9000);
  for (size_t i = 0; i < sent.size(); ++i) ASSERT_EQ(sent[i], frames[i % 3000]) << i;
}

TEST_F(Pair, SendKeepsBelowItsRateAndLoopsUntilASignal) {
  const auto start = std::chrono::steady_clock::now();
  Process send = Start({"send", "mlx5_0", "-r", Capture(Stream(0, 2)), "--loop", "--rate", "100"});
  size_t sent = 0;
  ASSERT_TRUE(WaitUntil([&] { return (sent += nicd_->model().TakeSent().size()) >= 11; }));
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(100));
  EXPECT_TRUE(Contains(nicd_->Nicctl({"stats"}).out, "ACCEPTED"));
  send.Signal(SIGINT);
  const Outcome outcome = send.Wait();
  sent += nicd_->model().TakeSent().size();
  EXPECT_TRUE(Says(outcome, std::to_string(sent) + " packets sent, 0 skipped, 0 failed"));
}

TEST_F(Pair, SendGivesCookedFramesTheirAddresses) {
  const std::vector<Frame> frames = {Stream(0, 1, {.dst = "239.1.2.3"})[0],
                                     Stream(1, 1, {.dst = "ff15::4"})[0], Stream(2, 1)[0]};
  std::vector<Frame> cooked;
  for (const Frame& frame : frames) {
    Frame& record = cooked.emplace_back(Frame{0, 0, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0});
    record.insert(record.end(), frame.begin() + 12, frame.end());
  }
  const std::string file = Capture(cooked, 113);
  ASSERT_EQ(RunProgram({"gzip", file}).status, 0);
  const Args send = {"send", "mlx5_0", "-r", file + ".gz"};
  EXPECT_TRUE(FailsWith(nicd_->Nicctl(send), {"frame 3", "--dst-mac"}));
  EXPECT_EQ(nicd_->model().TakeSent(), std::vector({frames[0], frames[1]}));
  EXPECT_TRUE(Says(nicd_->Nicctl(Join(send, {"--dst-mac", "0200.0000.0002"})), "3 packets sent"));
  EXPECT_EQ(nicd_->model().TakeSent(), frames);
}

TEST_F(Pair, SendNamesWhatItCannotSend) {
  const Frame good = Stream(0, 1, {}, 100, 100)[0];
  const std::string file = Capture({good, Frame(20000), good, Frame(5), good}, 1, {{2, 300}});
  EXPECT_TRUE(
      FailsWith(nicd_->Nicctl({"send", "mlx5_0", "-r", file}),
                {"frame 2: it has 20000 bytes", "frame 3: only 100 of its 300", "frame 4"}));
  EXPECT_EQ(nicd_->model().TakeSent(), std::vector({good, good}));

  const std::string cut = Capture({good, good});
  std::filesystem::resize_file(cut, std::filesystem::file_size(cut) - 1);
  EXPECT_TRUE(FailsWith(nicd_->Nicctl({"send", "mlx5_0", "-r", cut}), {"damaged at frame 2"}));
  EXPECT_EQ(nicd_->model().TakeSent(), std::vector({good}));

  EXPECT_TRUE(
      FailsWith(nicd_->Nicctl({"send", "mlx5_0", "-r", Capture({good}, 105)}), {"Ethernet"}));
  EXPECT_TRUE(FailsWith(nicd_->Nicctl({"send", "mlx5_0", "-r", file + "x"}), {"No such file"}));
  EXPECT_TRUE(FailsWith(nicd_->Nicctl({"send", "mlx5_0", "-r", "-", "--loop"}), {"read again"}));
  EXPECT_TRUE(FailsWith(nicd_->Nicctl({"send", "other", "-r", file}), {"other"}));
  EXPECT_TRUE(Says(nicd_->Nicctl({"send", "mlx5_0", "-r", Capture({}), "--loop"}), "0 packets"));
  EXPECT_TRUE(nicd_->model().TakeSent().empty());
}

TEST_F(Pair, SendFailsIfAFrameDidNotLeave) {
  const Args send = {"send", "mlx5_0", "-r", Capture(Stream(0, 10)), "--timeout", "1"};
  nicd_->model().Inject({.kind = nicsim::Fault::kTxFatal});
  EXPECT_TRUE(FailsWith(nicd_->Nicctl(send), {"not every frame was sent"}));
  CutLink();
  EXPECT_TRUE(FailsWith(nicd_->Nicctl(send), {"timed out"}));
}

TEST_F(Pair, SendNeedsOnlyAGrant) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: another user";
  const Args send = {"send", "mlx5_0", "-r", Capture(Stream(0, 10))};
  EXPECT_TRUE(FailsWith(nicd_->Nicctl(send, Nobody()), {"--allow-send-user"}));
  nicd_->Call<v1::RemoveInterfaceResponse>({"remove-interface", "mlx5_0"});
  nicd_->Call<v1::Interface>({"add-interface", "mlx5_0", "--allow-send-user", "65534"});
  EXPECT_TRUE(Says(nicd_->Nicctl(send, Nobody()), "10 packets sent"));
}

TEST_F(Pair, LoopbackPassesBothWays) {
  EXPECT_TRUE(Says(Loopback({"mlx5_0", "mlx5_1"}), "1000 of 1000 frames of 1024 bytes"));
  const Outcome back = Loopback({"mlx5_1", "mlx5_0", "--size", "65", "--count", "5", "--json"});
  EXPECT_TRUE(Says(back, R"("sent_packets":5,"intact_packets":5,"passed":true,"error":null})"));
  EXPECT_TRUE(Says(back, R"("source":"169.254.)"));
  EXPECT_EQ(nicd_->model().TakeSent(1).size(), 5);
}

TEST_F(Pair, LoopbackReadsFramesBackFromAStandInGpu) {
  ProcessOptions client = nicd_->Client();
  const std::filesystem::path cuda = Runfile("client/gpu/testing/libcuda.so.1");
  client.environment.push_back("LD_LIBRARY_PATH=" + cuda.parent_path().string());
  // More than the buffer holds, so that it is reused.
  const Args test = {"loopback", "mlx5_0", "mlx5_1", "--gpu", "0", "--size", "1514", "-c", "12000"};
  EXPECT_TRUE(Says(RunProgram(Join({Runfile("tools/nicctl/nicctl")}, test), client),
                   "into GPU 0: 12000 of 12000"));
  EXPECT_EQ(Flows(), 0);
}

TEST_F(Pair, LoopbackTimesOutOnAWrongPortOrADeadLink) {
  EXPECT_TRUE(FailsWith(Loopback({"mlx5_0", "mlx5_0", "--timeout", "1"}),
                        {"timed out", "is that cabled to mlx5_0?"}));
  CutLink();
  const Outcome outcome = Loopback({"mlx5_0", "mlx5_1", "--timeout", "1", "--json"});
  EXPECT_TRUE(FailsWith(outcome, {"timed out", "mlx5_0 is down"}));
  EXPECT_TRUE(Contains(outcome.out, R"("intact_packets":0,"passed":false)"));
}

TEST_F(Pair, LoopbackRemovesItsFlowOnASignal) {
  CutLink();
  for (const int signal : {SIGINT, SIGTERM}) {
    Process test = Start({"loopback", "mlx5_0", "mlx5_1", "--timeout", "600"});
    ASSERT_TRUE(WaitUntil([&] { return Flows() == 1; }));
    test.Signal(signal);
    EXPECT_TRUE(FailsWith(test.Wait(), {"interrupted"}));
    EXPECT_EQ(Flows(), 0);
  }
}

TEST_F(Pair, LoopbackRefusesWhatCannotWork) {
  EXPECT_TRUE(FailsWith(Loopback({"mlx5_0", "other"}), {"no interface other"}));
  EXPECT_TRUE(FailsWith(Loopback({"mlx5_0", "mlx5_1", "--size", "63"}), {"64"}));
  EXPECT_TRUE(FailsWith(Loopback({"mlx5_0", "mlx5_1", "--gpu", "255"}), {"GPU 255"}));
  nicd_->AddFlow({"--all", "--interface", "mlx5_1", "--buffer", "16M"});
  EXPECT_TRUE(FailsWith(Loopback({"mlx5_0", "mlx5_1"}), {"no free UDP port"}));
}

class Veth : public Sending {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || !Network::Available()) {
      GTEST_SKIP() << "needs root: a network namespace and an XDP program";
    }
    network_.emplace();
    nicd_.emplace(DaemonOptions{.model = false});
    Add(kNear);
  }

  // What has left kNear from FrameBuilder's default port, which the kernel does not use.
  std::vector<Frame> Seen() {
    std::vector<Frame> frames = network_->Seen();
    std::erase_if(frames,
                  [](const Frame& f) { return f[12] != 8 || (f[34] << 8 | f[35]) != 40000; });
    return frames;
  }

  // The test is a loopback plug in kNear, and `damage` gets at each frame with its number.
  Outcome ThroughPlug(const std::function<void(size_t, Frame&)>& damage) {
    size_t next = network_->Seen().size();
    Process test = Start({"loopback", kNear, kNear, "--count", "20", "--size", "200"});
    size_t number = 0;
    EXPECT_TRUE(WaitUntil([&] {
      for (const std::vector<Frame>& seen = network_->Seen(); next < seen.size(); ++next) {
        Frame frame = seen[next];
        if (frame.size() != 200) continue;
        damage(number++, frame);
        if (!frame.empty()) network_->Send(frame);
      }
      return !test.Running();
    }));
    EXPECT_EQ(Flows(), 0);
    return test.Wait();
  }
};

TEST_F(Veth, SendCarriesFramesOfEverySize) {
  std::vector<Frame> frames = Stream(0, 1000, {}, 60, 9014);
  for (const size_t size : {4096, 4097, 8192, 8193, 9014}) {
    frames.push_back(FrameBuilder().Numbered(0, size));
  }
  EXPECT_TRUE(Says(nicd_->Nicctl({"send", kNear, "-r", Capture(frames)}), "1005 packets sent"));
  ASSERT_TRUE(WaitUntil([&] { return Seen().size() == frames.size(); }));
  EXPECT_TRUE(Seen() == frames);
}

TEST_F(Veth, SendersWaitForTheLinkAndThenTakeTurns) {
  Network::Ip({"link", "set", kNear, "down"});
  ASSERT_TRUE(Becomes(kNear, "down"));
  Process small = Start({"send", kNear, "-r", Capture(Stream(0, 1000, {}, 100, 100))});
  Process large = Start({"send", kNear, "-r", Capture(Stream(0, 1000, {}, 200, 200))});
  ASSERT_TRUE(HasSenders(2));
  ASSERT_TRUE(WaitUntil([&] {
    return ProcStatus(small.pid(), "State")[0] == 'S' && ProcStatus(large.pid(), "State")[0] == 'S';
  }));
  Network::Ip({"link", "set", kNear, "up"});
  EXPECT_TRUE(Says(small.Wait(), "1000 packets sent"));
  EXPECT_TRUE(Says(large.Wait(), "1000 packets sent"));
  ASSERT_TRUE(WaitUntil([&] { return Seen().size() == 2000; }));
  const std::vector<Frame> seen = Seen();
  const auto is_small = [](const Frame& frame) { return frame.size() == 100; };
  EXPECT_NEAR(std::count_if(seen.begin(), seen.begin() + 1000, is_small), 500, 250);
}

TEST_F(Veth, AFrameThatTheDeviceDropsIsNotCalledSent) {
  Network::Ip({"link", "add", "out", "mtu", "3000", "type", "veth", "peer", "name", "in"});
  for (const char* device : {"in", "out"}) Network::Ip({"link", "set", device, "up"});
  Add("out");
  ASSERT_TRUE(Becomes("out", "up"));
  const Outcome outcome =
      nicd_->Nicctl({"send", "out", "-r", Capture(Stream(0, 1, {}, 2000, 2000))});
  EXPECT_TRUE(FailsWith(outcome, {"not every frame was sent"}));
  EXPECT_TRUE(Contains(outcome.out, "0 packets sent, 0 skipped, 1 failed"));
  EXPECT_TRUE(Says(nicd_->Nicctl({"send", "out", "-r", Capture(Stream(0, 900))}), "900 packets"));
}

TEST_F(Veth, ASenderOutlivesItsDevice) {
  const auto plug_in = [] {
    Network::Ip({"link", "add", "out", "type", "veth", "peer", "name", "in"});
    for (const char* device : {"in", "out"}) Network::Ip({"link", "set", device, "up"});
  };
  plug_in();
  Add("out");
  Network::Ip({"link", "set", "out", "down"});
  ASSERT_TRUE(Becomes("out", "down"));
  Process send = Start({"send", "out", "-r", Capture(Stream(0, 700))});
  ASSERT_TRUE(HasSenders(1));
  Network::Ip({"link", "delete", "out"});
  plug_in();
  EXPECT_TRUE(Says(send.Wait(), "700 packets sent"));
}

TEST_F(Veth, LoopbackPassesOverBothFamilies) {
  Add(kFar);
  EXPECT_TRUE(Says(Loopback({kFar, kNear, "--size", "9013"}),
                   "far (169.254.1.1) to near (192.0.2.2): 1000 of 1000"));
  Network::Ip({"address", "add", "2001:db8::1/64", "dev", kFar, "nodad"});
  EXPECT_TRUE(Says(Loopback({kNear, kFar, "--size", "64"}), "far (2001:db8::1): 1000 of 1000"));
  EXPECT_TRUE(FailsWith(Loopback({kNear, kFar, "--size", "9015"}), {"MTU", "9014"}));
  Network::Ip({"link", "set", kFar, "down"});
  ASSERT_TRUE(Becomes(kNear, "down"));
  EXPECT_TRUE(FailsWith(Loopback({kNear, kFar, "--timeout", "1"}), {"timed out", "is down"}));
}

TEST_F(Veth, LoopbackShowsTheFirstDifference) {
  EXPECT_TRUE(Says(ThroughPlug([](size_t, Frame&) {}), "20 of 20"));
  const std::pair<size_t, const char*> fields[] = {
      {7, "Ethernet header"}, {25, "IP checksum"}, {40, "UDP checksum"}, {199, "payload"}};
  for (const auto& field : fields) {
    const auto flip = [&](size_t number, Frame& frame) { frame[field.first] ^= number >= 3; };
    EXPECT_TRUE(
        FailsWith(ThroughPlug(flip),
                  {"frame 3 differs at byte " + std::to_string(field.first), field.second}));
  }
  EXPECT_TRUE(FailsWith(ThroughPlug([](size_t, Frame& frame) { frame.pop_back(); }),
                        {"frame 0 has 199 bytes, not 200"}));
  EXPECT_TRUE(FailsWith(ThroughPlug([](size_t number, Frame& frame) {
                          if (number == 5) frame.clear();
                        }),
                        {"frame 5 was lost"}));
}

}  // namespace
}  // namespace nicd::test
