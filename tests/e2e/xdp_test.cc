// The AF_XDP driver on veth and loopback devices, in a network namespace with no way out.
#include <arpa/inet.h>

#include <csignal>
#include <filesystem>

#include "tests/e2e/fixture.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

sockaddr_in Endpoint(const char* address, uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(address)}};
}

class UdpSocket {
 public:
  explicit UdpSocket(uint16_t port) : fd_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_in any = Endpoint("0.0.0.0", port);
    Checked(bind(fd_.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), "bind");
  }

  void Send(const sockaddr_in& to, uint64_t number, size_t bytes) const {
    Frame payload(bytes);
    FillNumbered(payload, number);
    Checked(sendto(fd_.get(), payload.data(), bytes, 0, reinterpret_cast<const sockaddr*>(&to),
                   sizeof to),
            "sendto");
  }

  bool Take() const { return recv(fd_.get(), nullptr, 0, MSG_DONTWAIT) == 0; }
  bool Receives() const {
    return WaitUntil([this] { return Take(); });
  }

 private:
  shm::Fd fd_;
};

class Xdp : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || !Network::Available()) {
      GTEST_SKIP() << "needs root: a network namespace and an XDP program";
    }
    network_.emplace();
    nicd_.emplace(DaemonOptions{.model = false, .flags = flags_});
  }

  v1::Interface Open(const std::string& device = Network::kNear, const Args& match = {}) {
    auto interface = nicd_->Call<v1::Interface>({"add-interface", device});
    nicd_->AddFlow(Join({"--name", kFlow, "--udp", "12345", "--buffer", "32M"}, match));
    reader_.emplace(nicd_->Client(), kFlow);
    return interface;
  }

  void Send(const std::vector<Frame>& frames) {
    for (const Frame& frame : frames) network_->Send(frame);
  }

  static bool HasProgram(const std::string& device) {
    return Contains(RunProgram({"ip", "link", "show", device}).out, "xdp");
  }

  // A second pair, whose far end is sent through by the kernel's own sockets.
  static void AddPair(const std::string& queues) {
    Network::Ip({"link", "add", "in", "numrxqueues", queues, "numtxqueues", queues, "type", "veth",
                 "peer", "name", "out", "numrxqueues", queues, "numtxqueues", queues});
    Network::Ip({"link", "set", "out", "arp", "off", "up"});
    Network::Ip({"link", "set", "in", "up"});
    Network::Ip({"address", "add", "198.51.100.1/24", "dev", "out"});
  }

  void ReceiveOnFourQueues() {
    AddPair("4");
    Open("in");
    // Each new socket picks a queue at random.
    for (uint64_t i = 0; i < 100; ++i) {
      UdpSocket(0).Send(Endpoint("198.51.100.2", 12345), i, 100);
      ASSERT_TRUE(reader_->Receives(i + 1));
    }
  }

  v1::InterfaceStats Counters() { return nicd_->Stats().interfaces().at(0); }
  bool Told(nicd_gap_reason reason) {
    return WaitUntil([&] { return reader_->tally().gaps[reason] > 0; });
  }

  Args flags_;
  std::optional<Network> network_;
  std::optional<Daemon> nicd_;
  std::optional<Reader> reader_;
};

TEST_F(Xdp, TheDevicesDropsCountFromWhenItWasAdded) {
  // The kernel drops a frame of a type that nothing reads.
  const Frame unwanted =
      FrameBuilder({.dst_mac = Mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, .ethertype = 0x88b5})
          .Numbered(0, 100);
  Send(std::vector(5, unwanted));
  Open();
  Send(std::vector(2, unwanted));
  EXPECT_TRUE(WaitUntil([&] { return nicd_->Stats().interfaces(0).dropped_link_packets() == 2; }));
}

TEST_F(Xdp, TakesOnlyWhatMatchesAndOnlyWhileItDoes) {
  const UdpSocket matched(12345);
  const UdpSocket unmatched(12346);
  const v1::Interface interface = Open();
  EXPECT_EQ(interface.driver(), "xdp");
  EXPECT_EQ(interface.rx_mode(), "native");
  EXPECT_TRUE(Contains(interface.rx_mode_reason(), "zero-copy was refused"));
  Send(Stream(0, 100, {}, 80, 9014));
  Send(Stream(0, 1, {.dst_port = 12346}));
  EXPECT_TRUE(reader_->Receives(100));
  EXPECT_TRUE(unmatched.Receives());
  EXPECT_FALSE(matched.Take());

  nicd_->RemoveFlow(kFlow);
  Send(Stream(0, 1));
  EXPECT_TRUE(matched.Receives());
}

TEST_F(Xdp, LoopbackFallsBackToGeneric) {
  EXPECT_EQ(Open("lo").rx_mode(), "generic");
  const UdpSocket sender(0);
  for (uint64_t i = 0; i < 50; ++i) sender.Send(Endpoint("127.0.0.1", 12345), i, 100 + 1000 * i);
  EXPECT_TRUE(reader_->Receives(50));
}

TEST_F(Xdp, ReceivesFromEveryQueue) {
  ASSERT_NO_FATAL_FAILURE(ReceiveOnFourQueues());
  const std::string counters = RunProgram({"ethtool", "-S", "in"}).out;
  EXPECT_TRUE(Contains(counters, "rx_queue_3_xdp_redirect: "));
  EXPECT_FALSE(Contains(counters, "_xdp_redirect: 0\n"));
}

class XdpOnTwoCores : public Xdp {
 protected:
  void SetUp() override {
    const std::optional<std::string> cores = TwoCores();
    if (!cores) GTEST_SKIP() << "needs two cores";
    flags_ = {"--cores", *cores};
    Xdp::SetUp();
  }
};

TEST_F(XdpOnTwoCores, TheDevicesQueuesSpreadOverThePollers) {
  ASSERT_NO_FATAL_FAILURE(ReceiveOnFourQueues());
  // The flow's one queue is on the first, so the second can only have served the device.
  const v1::Stats stats = nicd_->Stats();
  EXPECT_EQ(std::pair(stats.pollers(0).queues(), stats.pollers(1).queues()), std::pair(1UL, 0UL));
  EXPECT_GT(stats.pollers(1).busy_ns(), 0U);
}

TEST_F(XdpOnTwoCores, ABacklogOfJumboFramesReachesAQueueOnTheOtherPoller) {
  nicd_->Call<v1::Interface>({"add-interface", Network::kNear});
  nicd_->AddFlow({"--udp", "1"});
  nicd_->AddFlow({"--name", kFlow, "--udp", "12345"});
  ASSERT_EQ(nicd_->Queue(kFlow).poller(), 1U);
  reader_.emplace(nicd_->Client(), kFlow);
  kill(nicd_->process().pid(), SIGSTOP);
  Send(Stream(0, 600, {}, 80, 9014));
  kill(nicd_->process().pid(), SIGCONT);
  nicd_->RemoveFlow(kFlow);
  EXPECT_TRUE(reader_->Receives(600));
}

TEST_F(Xdp, TheProgramGoesWithAKilledDaemon) {
  const UdpSocket kernel(12345);
  Open();
  EXPECT_TRUE(HasProgram(Network::kNear));
  nicd_->Kill();
  EXPECT_TRUE(WaitUntil([] { return !HasProgram(Network::kNear); }));
  Send(Stream(0, 1));
  EXPECT_TRUE(kernel.Receives());

  std::filesystem::remove_all(nicd_->state_dir());
  nicd_->Start();
  Open();
  Send(Stream(0, 10));
  EXPECT_TRUE(reader_->Receives(10));
}

TEST_F(Xdp, JoinsGroups) {
  Open(Network::kNear, {"--dst", "239.1.2.3"});
  EXPECT_TRUE(Contains(Network::Proc("igmp"), "030201EF"));
  Send(Stream(0, 10, {.dst = "239.1.2.3"}));
  EXPECT_TRUE(reader_->Receives(10));
}

TEST_F(Xdp, WhatTheKernelDropsIsAnExactGapInItsPlace) {
  Open();
  nicd_->process().Pause();
  Send(Stream(0, 10'000, {}, 80, 80));
  nicd_->process().Signal(SIGCONT);
  ASSERT_TRUE(WaitUntil([&] { return reader_->tally().delivered > 0; }));
  Send(Stream(10'000, 50));
  EXPECT_TRUE(reader_->AccountsFor(10'050));
  EXPECT_EQ(reader_->tally().gaps[NICD_GAP_NO_BUFFER], 1);
  EXPECT_EQ(reader_->tally().lost, 10'000 - 2048);
  EXPECT_EQ(Counters().dropped_out_of_buffer_packets(), reader_->tally().lost);
  EXPECT_EQ(nicd_->Queue(kFlow).dropped_no_buffer_packets(), reader_->tally().lost);
}

TEST_F(Xdp, ARingThatWasJustFullIsNoGap) {
  Open();
  nicd_->process().Pause();
  Send(Stream(0, 2048, {}, 80, 80));
  nicd_->process().Signal(SIGCONT);
  EXPECT_TRUE(reader_->Receives(2048));
  EXPECT_EQ(nicd_->Stats().flows(0).uncounted_gaps(), 0);
}

TEST_F(Xdp, DropsThatSeveralFlowsMayShareHaveNoCountAndSpareALaterFlow) {
  if (const auto cores = TwoCores())
    nicd_.emplace(DaemonOptions{.model = false, .flags = {"--cores", *cores}});
  Open();
  nicd_->AddFlow({"--name", "other", "--udp", "7"});
  const Reader other(nicd_->Client(), "other");
  nicd_->process().Pause();
  Send(Stream(0, 3000, {}, 80, 80));
  nicd_->process().Signal(SIGCONT);
  nicd_->AddFlow({"--name", "later", "--udp", "8"});
  EXPECT_TRUE(Told(NICD_GAP_OVERRUN));
  EXPECT_TRUE(WaitUntil([&] { return other.tally().gaps[NICD_GAP_OVERRUN] == 1; }));
  Send(Stream(3000, 50));
  EXPECT_TRUE(reader_->Receives(2048 + 50));
  EXPECT_EQ(nicd_->Queue("later").overruns(), 0);
}

TEST_F(Xdp, ALinkThatGoesDownIsAGap) {
  Open();
  Network::Ip({"link", "set", Network::kNear, "down"});
  EXPECT_TRUE(Told(NICD_GAP_LINK_DOWN));
  Network::Ip({"link", "set", Network::kNear, "up"});
  EXPECT_TRUE(WaitUntil([&] {
    Send(Stream(0, 1));
    return reader_->tally().delivered > 0;
  }));
  EXPECT_EQ(Counters().link_downs(), 1);
}

TEST_F(Xdp, FollowsADeviceThatComesBack) {
  AddPair("1");
  Open("in");
  Network::Ip({"link", "delete", "in"});
  EXPECT_TRUE(Told(NICD_GAP_DEVICE_FAILURE));
  AddPair("2");
  EXPECT_TRUE(WaitUntil([&] {
    UdpSocket(0).Send(Endpoint("198.51.100.2", 12345), 0, 100);
    return reader_->tally().delivered > 0;
  }));
  EXPECT_EQ(Counters().device_failures(), 1);
}

TEST_F(Xdp, RefusalsNameTheCauseAndChangeNothing) {
  const auto add = [&](const Args& flags) { return nicd_->Nicctl(Join({"add-interface"}, flags)); };
  EXPECT_TRUE(FailsWith(add({"lo", "--rx-mode", "native"}), {"native XDP", "--rx-mode auto"}));
  EXPECT_TRUE(FailsWith(add({"near", "--rx-mode", "zero-copy"}), {"zero-copy was refused"}));
  EXPECT_TRUE(FailsWith(add({"near", "--rx-mode", "striding"}), {"striding", "generic"}));
  EXPECT_TRUE(FailsWith(add({"absent", "--driver", "xdp"}), {"no such network device"}));
  EXPECT_FALSE(HasProgram("lo"));
  EXPECT_FALSE(HasProgram(Network::kNear));

  Open();
  EXPECT_TRUE(FailsWith(add({"near", "--name", "again"}), {"already"}));
  EXPECT_TRUE(FailsWith(nicd_->Nicctl({"add-flow", "--udp", "7", "--mirror"}), {"cannot mirror"}));
  // Each flow needs 15 times 15 masks of its own.
  Outcome last;
  for (int length = 8; length < 32 && last.status == 0; ++length) {
    last = nicd_->Nicctl({"add-flow", "--name", "f" + std::to_string(length), "--buffer", "8M",
                          "--tcp", "1-65534", "--src-port", "1-65534", "--src",
                          std::to_string(length) + ".0.0.0/" + std::to_string(length)});
  }
  EXPECT_TRUE(FailsWith(last, {"512 distinct masks"}));
  Send(Stream(0, 10));
  EXPECT_TRUE(reader_->Receives(10));
}

}  // namespace
}  // namespace nicd::test
