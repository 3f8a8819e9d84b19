// Sending through the real nicd, on a card that needs inlined headers and on one that does not.
#include <arpa/inet.h>
#include <grp.h>
#include <nicd/send.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

using nicsim::Fault;
using Handle = std::unique_ptr<nicd_sender, decltype(&nicd_sender_close)>;

constexpr int64_t kTimeout = 10'000'000'000;

// Queues the frame as `links` links. False if there is no room.
bool Queue(nicd_sender* sender, const Frame& frame, uint32_t links = 1, uint32_t flags = 0) {
  uint8_t* buffer = nicd_sender_alloc(sender, frame.size());
  if (buffer == nullptr) return false;
  std::ranges::copy(frame, buffer);
  std::vector<nicd_link> chain;
  for (uint32_t i = 0, from = 0; i < links; ++i) {
    const uint32_t to = frame.size() * (i + 1) / links;
    chain.push_back({buffer + from, to - from, flags | (i + 1 < links ? NICD_SEND_MORE : 0)});
    from = to;
  }
  return nicd_send(sender, chain.data(), links) == links;
}

class Sending : public testing::TestWithParam<const char*> {
 protected:
  void Add(const Args& flags = {}) {
    name_ = nicd_.Call<v1::Interface>(Join({"add-interface", "mlx5_0"}, flags)).name();
  }

  Handle Open(nicd_send_options options = {}) {
    if (name_.empty()) Add();
    const std::string run_dir = nicd_.run_dir();
    options.size = sizeof options;
    options.run_dir = run_dir.c_str();
    nicd_sender* sender = nullptr;
    nicd_sender_open(name_.c_str(), &options, &sender, &error_);
    return {sender, nicd_sender_close};
  }

  void ExpectSends(const Handle& sender, const std::vector<Frame>& frames,
                   uint32_t most_links = 1) {
    ASSERT_TRUE(sender) << error_.message;
    for (size_t i = 0; i < frames.size(); ++i) {
      if (Queue(sender.get(), frames[i], 1 + i % most_links)) continue;
      ASSERT_EQ(nicd_sender_wait(sender.get(), 0, kTimeout), NICD_OK);
      ASSERT_TRUE(Queue(sender.get(), frames[i], 1 + i % most_links));
    }
    ASSERT_EQ(nicd_sender_flush(sender.get(), kTimeout), NICD_OK);
    EXPECT_TRUE(model().TakeSent() == frames);
  }

  template <typename Body>
  static pid_t InChild(Body body) {
    const pid_t child = fork();
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(body());
  }

  // 0 if nobody's packet left, 1 if it had no permission.
  int SendAsNobody(std::vector<gid_t> groups = {}) {
    const pid_t child = InChild([&] {
      if (setgroups(groups.size(), groups.data()) != 0 || setgid(65534) != 0 || setuid(65534) != 0)
        return 2;
      const Handle sender = Open();
      if (!sender) return std::strstr(error_.message, "--allow-send-user") != nullptr ? 1 : 3;
      return Queue(sender.get(), Frame(60)) && nicd_sender_flush(sender.get(), kTimeout) == 0 ? 0
                                                                                              : 4;
    });
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void Inject(Fault::Kind kind, const std::string& logged) {
    model().Inject({kind});
    ASSERT_TRUE(WaitUntil([&] { return Contains(nicd_.process().err(), logged); }));
  }

  nicsim::Simulator& model() { return nicd_.model(); }

  Daemon nicd_{{.nicsim = {"--card", GetParam()}}};
  std::string name_;
  nicd_error error_ = {};
};
INSTANTIATE_TEST_SUITE_P(Card, Sending, testing::Values("cx4", "cx6dx"));

TEST_P(Sending, BytesAndChainsSurviveManyWrapsOfTheAllocator) {
  ExpectSends(Open({.buffer_bytes = 64 << 10}), Stream(0, 3000), 32);
}

TEST_P(Sending, OneLinkTooManyIsRefused) {
  const Handle sender = Open();
  EXPECT_FALSE(Queue(sender.get(), Frame(200), 33));
  EXPECT_TRUE(Contains(nicd_sender_last_error(sender.get()), "at most 32 links"));
  ExpectSends(sender, Stream(0, 10));
}

TEST_P(Sending, BuiltHeadersWithOffloadEqualAnIndependentFrame) {
  const Handle sender = Open();
  for (const Headers& wanted : {Headers{.src = "192.0.2.1", .dst = "239.129.2.3"},
                                Headers{.vlans = {7}, .src = "2001:db8::1", .dst = "ff0e::1:2"}}) {
    const bool ipv6 = !wanted.vlans.empty();
    nicd_udp_headers headers = {.source_mac = {2, 0, 0, 0, 0, 1},
                                .vlan = static_cast<uint16_t>(ipv6 ? 7 : 0),
                                .ip_version = static_cast<uint8_t>(ipv6 ? 6 : 4),
                                .source_port = 40000,
                                .destination_port = 12345};
    inet_pton(ipv6 ? AF_INET6 : AF_INET, wanted.src.c_str(), headers.source);
    inet_pton(ipv6 ? AF_INET6 : AF_INET, wanted.dst.c_str(), headers.destination);
    const Frame payload(101, 0x5a);
    Frame frame(NICD_MAX_UDP_HEADERS);
    frame.resize(nicd_build_udp(&headers, payload.size(), frame.data(), frame.size()));
    frame.insert(frame.end(), payload.begin(), payload.end());
    constexpr uint32_t kBoth = NICD_SEND_IP_CHECKSUM | NICD_SEND_L4_CHECKSUM;
    ASSERT_TRUE(Queue(sender.get(), frame, 1, kBoth) && Queue(sender.get(), frame, 9, kBoth) &&
                Queue(sender.get(), frame));
    ASSERT_EQ(nicd_sender_flush(sender.get(), kTimeout), NICD_OK);
    Frame whole = FrameBuilder(wanted).With(payload);
    if (!ipv6) {  // Identification and flags are the builder's choice.
      std::copy_n(&frame[18], 4, &whole[18]);
      whole[24] = whole[25] = 0;
      const uint16_t sum = InternetChecksum(Bytes(whole).subspan(14, 20));
      std::memcpy(&whole[24], &sum, sizeof sum);
    }
    EXPECT_EQ(model().TakeSent(), (std::vector{whole, whole, frame}));
  }
}

TEST_P(Sending, NobodyNeedsAGrant) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: sends as nobody";
  Add({"--allow-send-group", "54321"});
  EXPECT_EQ(SendAsNobody(), 1);
  EXPECT_EQ(SendAsNobody({54321}), 0);
  ASSERT_EQ(nicd_.Nicctl({"remove-interface", name_}).status, 0);
  Add({"--allow-send-user", "nobody"});
  EXPECT_EQ(SendAsNobody(), 0);
  EXPECT_EQ(model().TakeSent().size(), 2);
}

TEST_P(Sending, WithoutALinkPacketsWaitAndAFullQueuePushesBack) {
  const Handle sender = Open({.ring_entries = 64});
  Inject(Fault::kLinkDown, "link down");
  nicd_.Stats();  // The control thread has then finished with the event.
  const std::vector<Frame> frames = Stream(0, 64);
  for (const Frame& frame : frames) ASSERT_TRUE(Queue(sender.get(), frame));
  const nicd_link extra = {nicd_sender_alloc(sender.get(), 60), 60, 0};
  EXPECT_EQ(nicd_send(sender.get(), &extra, 1), 0);
  EXPECT_EQ(nicd_sender_flush(sender.get(), 50'000'000), NICD_E_TIMEOUT);
  model().Inject({Fault::kLinkUp});
  ASSERT_EQ(nicd_sender_flush(sender.get(), kTimeout), NICD_OK);
  EXPECT_TRUE(model().TakeSent() == frames);
}

TEST_P(Sending, AStoppedOrKilledSenderAffectsNoOneAndLeavesNothing) {
  const Handle sender = Open();
  const nicsim::Stats before = model().GetStats();
  const pid_t child = InChild([&] {
    const Handle other = Open();
    for (int i = 0; i < 1000; ++i) Queue(other.get(), Frame(60));
    return raise(SIGSTOP);
  });
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_TRUE(WaitUntil([&] { return model().GetStats().sent == 1000; }));
  model().TakeSent();
  ExpectSends(sender, Stream(0, 200));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  ExpectSends(sender, Stream(200, 200));
  EXPECT_TRUE(WaitUntil([&] { return model().GetStats().objects == before.objects; }));
  EXPECT_EQ(model().GetStats().registered_bytes, before.registered_bytes);
}

TEST_P(Sending, AnErrorResetsOnlyItsOwnQueue) {
  const Handle victim = Open();
  const Handle other = Open();
  model().Inject({Fault::kTxFatal});
  ASSERT_TRUE(Queue(victim.get(), Frame(60)));
  EXPECT_EQ(nicd_sender_flush(victim.get(), kTimeout), NICD_E_NOT_SENT);
  EXPECT_EQ(nicd_sender_outcome(victim.get(), 0), NICD_SEND_UNCERTAIN);
  ExpectSends(other, Stream(0, 100));
  ExpectSends(victim, Stream(0, 100), 3);
  const auto senders = nicd_.Stats().interfaces(0).senders();
  EXPECT_EQ(senders.at(0).resets() + senders.at(1).resets(), 1);
}

TEST_P(Sending, PacketsWaitForADeviceToReturn) {
  const Handle sender = Open();
  ExpectSends(sender, Stream(0, 10));
  model().Inject({Fault::kDeviceFatal});
  ASSERT_TRUE(WaitUntil([&] { return nicd_.Stats().interfaces(0).senders(0).resets() == 1; }));
  const Frame frame(60, 7);
  ASSERT_TRUE(Queue(sender.get(), frame));
  model().Inject({Fault::kDeviceReturn});
  ASSERT_EQ(nicd_sender_flush(sender.get(), kTimeout), NICD_OK);
  EXPECT_EQ(model().TakeSent(), std::vector<Frame>{frame});
}

TEST_P(Sending, TheDoorbellWakesASleepingPoller) {
  const Handle sender = Open();
  for (int i = 0; i < 20; ++i) {
    nicd_.Stats();  // Long enough for the poller to fall asleep.
    ASSERT_NO_FATAL_FAILURE(ExpectSends(sender, Stream(i, 1)));
  }
}

TEST_P(Sending, RemovingTheInterfaceEndsItsSenders) {
  const Handle sender = Open();
  ExpectSends(sender, Stream(0, 10));
  const Outcome removal = nicd_.Nicctl({"remove-interface", name_, "--force"});
  ASSERT_EQ(removal.status, 0) << removal;
  EXPECT_EQ(nicd_sender_arm(sender.get()), NICD_E_NO_DAEMON);
  EXPECT_EQ(model().GetStats().objects, nicsim::Stats().objects);
  EXPECT_EQ(model().GetStats().registered_bytes, 0);
}

TEST_P(Sending, TwoPollersRingTwoPrivateRegisters) {
  const std::optional<std::string> cores = TwoCores();
  if (!cores) GTEST_SKIP() << "needs two cores";
  nicd_.Stop();
  nicd_.options().flags = {"--cores", *cores};
  nicd_.Start();
  // Without thread domains these would get four registers.
  const Handle senders[] = {Open(), Open(), Open(), Open()};
  for (const Handle& sender : senders) ExpectSends(sender, Stream(0, 10));
  EXPECT_EQ(model().GetStats().registers_rung, 2);
}

}  // namespace
}  // namespace nicd::test
