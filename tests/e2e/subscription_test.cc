// Finding flows, and subscribing inside an on-demand one.
#include <nicd/nicd.hpp>

#include "tests/e2e/control.h"
#include "tests/support/capture_file.h"
#include "tests/support/igmp.h"

namespace nicd::test {
namespace {

std::vector<Frame> To(const std::string& dst, uint16_t port, size_t count = 3) {
  return Stream(0, count, {.dst = dst, .dst_port = port});
}

std::string Refusal(const std::function<void()>& call) try {
  call();
  return "";
} catch (const Error& error) {
  return error.what();
}

// Until it has `count`, or a notice.
std::vector<Frame> Take(client::Reader& reader, size_t count) {
  std::vector<Frame> frames;
  Frame scratch;
  for (Batch batch; frames.size() < count && !(batch = reader.Receive(kPatience)).empty();) {
    for (const client::Packet packet : batch) {
      if (packet.is_notice()) return frames;
      const Bytes bytes = packet.bytes(scratch);
      frames.emplace_back(bytes.begin(), bytes.end());
    }
    reader.ReleaseAll();
  }
  return frames;
}

class Subscribing : public Controlled {
 protected:
  void AddFlow(const Args& more = {"--dst", "239.1.0.0/16", "--udp", "any"}) {
    nicd().AddFlow(
        Join({"--name", "f", "--buffer", "4M", "--on-demand", "--allow-user", "nobody"}, more));
  }
  client::Reader Attach(const std::string& matches = "") {
    client::Reader reader("f", {.run_dir = nicd().run_dir()});
    if (!matches.empty()) reader.Subscribe(matches);
    return reader;
  }
  size_t Entries() { return nicd().model().Rules().size(); }
  Args Shown() {
    Args matches;
    const v1::Stats stats = nicd().Stats();
    for (const v1::Subscription& one : stats.flows(0).subscriptions())
      matches.push_back(one.match());
    return matches;
  }
};

TEST_F(Subscribing, ARuleLivesFromTheFirstSubscriberToTheLast) {
  AddFlow();
  client::Reader first = Attach();
  EXPECT_EQ(Entries(), 0);
  first.Subscribe("239.1.2.3:30001");
  EXPECT_EQ(Entries(), 1);
  Process second({Runfile("tools/nicctl/nicctl"), "capture", "f", "--subscribe",
                  "udp://@239.1.2.3:30001", "-w", "/dev/null"},
                 nicd().Client());
  ASSERT_TRUE(WaitUntil([&] { return Contains(second.err(), "listening on"); }));
  EXPECT_EQ(Shown(), (Args{"239.1.2.3:30001", "239.1.2.3:30001"}));
  EXPECT_TRUE(Contains(Do({"stats"}), "239.1.2.3:30001"));
  first.Unsubscribe("239.1.2.3:30001");
  EXPECT_EQ(Entries(), 1);
  second.Signal(SIGKILL);
  EXPECT_TRUE(WaitUntil([&] { return Entries() == 0; }));
  EXPECT_EQ(Shown(), Args());
}

TEST_F(Subscribing, EachReaderGetsJustItsOwnAndHoldsNoneOfTheRest) {
  for (const char* mode : {"striding", "legacy"}) {  // In the second, frames are chains.
    nicd_.emplace();
    Do({"add-interface", "mlx5_0", "--rx-mode", mode});
    AddFlow({"--dst", "239.1.0.0/16,ff15::/16", "--stride", "512"});
    client::Reader one = Attach("239.1.2.3:5000,[ff15::4]:5000");
    client::Reader range = Attach("239.1.2.2+2");
    client::Reader source = Attach("192.0.2.9@239.1.2.3:5000");
    const std::vector<Frame> both = To("239.1.2.3", 5000), other = To("239.1.2.4", 7, 30),
                             six = To("ff15::4", 5000);
    const std::vector<Frame> sourced =
        Stream(0, 3, {.src = "192.0.2.9", .dst = "239.1.2.3", .dst_port = 5000});
    for (int lap = 0; lap < 200 && !HasFailure(); ++lap) {  // More than the pool holds.
      Offer(other);
      EXPECT_EQ(Take(range, other.size()), other);
      Offer(both);
      EXPECT_EQ(Take(range, 3), both);
      EXPECT_EQ(Take(one, 3), both);
      EXPECT_TRUE(source.TryReceive().empty());
    }
    one.Subscribe("::/0@[ff15::5]:1");
    one.Unsubscribe("[ff15::5]:1");
    EXPECT_EQ(Shown().size(), 4);
    Offer(six);
    Offer(sourced);
    EXPECT_EQ(Take(source, 3), sourced);
    EXPECT_EQ(Take(one, 6).size(), 6);
    EXPECT_EQ(source.totals().delivered, 3);
    EXPECT_EQ(source.totals().passed_over, 200 * 33 + 3);
  }
}

TEST_F(Subscribing, ARefusalNamesTheFlowAndTheCauseAndChangesNothing) {
  AddFlow({"--dst", "239.1.0.0/16", "--udp", "5000-5999"});
  client::Reader reader = Attach("239.1.0.0/21:5000");
  const size_t entries = Entries();
  for (const auto& [match, cause] :
       std::map<std::string, std::string>{{"239.2.0.1:5000", "outside"},
                                          {"239.1.9.1:6000", "outside"},
                                          {"239.0.0.0/8:5000", "outside"},
                                          {"tcp://239.1.9.1:5000", "outside"},
                                          {"239.1.9.1:5000,[ff15::1]:5000", "outside"},
                                          {"239.1.16.0/20:5000", "limit of 4096"},
                                          {":5000", "limit of 4096"},
                                          {"239.001.9.1:5000", "239.1.9.1"},
                                          {"5000", ":PORT"},
                                          {"239.1.9.1:5000,", "no destination"}}) {
    const std::string refusal = Refusal([&] { reader.Subscribe(match); });
    EXPECT_TRUE(Contains(refusal, "flow f"));
    EXPECT_TRUE(Contains(refusal, cause));
    EXPECT_EQ(Entries(), entries) << match;
  }
  EXPECT_EQ(Shown(), Args{"239.1.0.0/21:5000"});
  EXPECT_TRUE(Contains(Refusal([&] { reader.Unsubscribe("239.1.0.1:5000"); }), "no such"));
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"add-flow", "--dst", "239.1.200.1"}), {"overlap flow f"}));
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"capture", "f", "--name", "n", "--resume", "-w", "-"}),
                        {"nothing to resume"}));
  nicd().AddFlow({"--udp", "1"});
  EXPECT_TRUE(FailsWith(nicd().Nicctl({"capture", "udp-1", "--subscribe", ":1", "-w", "-"}),
                        {"udp-1", "--on-demand"}));
}

TEST_F(Subscribing, TheLimitsAreEachUsersOwn) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: another user";
  AddFlow();
  const client::Reader mine = Attach("239.1.0.0/20:1");
  const client::Reader again = Attach("239.1.0.0/20:1");
  EXPECT_TRUE(Contains(Refusal([&] { Attach("239.1.99.1:1"); }), "uid 0 would pass"));
  const auto capture = [&](const std::string& matches, const User& user) {
    return nicd().Nicctl({"capture", "f", "--subscribe", matches, "--duration", "0.01", "-w", "-"},
                         user);
  };
  EXPECT_EQ(capture("239.1.99.1:1", Nobody()).status, 0);
  EXPECT_TRUE(FailsWith(capture("239.1.99.1:1", {1234, 1234}), {"no permission", "flow f"}));
  std::string masks = "239.1.99.0:1";
  for (int length = 28; length <= 32; ++length)
    masks += ",239.1.99.0/" + std::to_string(length) + ":1-65534";
  EXPECT_TRUE(FailsWith(capture(masks, Nobody()), {"flow f", "limit of 64"}));
}

TEST_F(Subscribing, TheyAreLiveAgainByTheResetOfARestartOrARebuild) {
  AddFlow();
  client::Reader reader = Attach();
  for (int port = 1; port <= 300; ++port) reader.Subscribe("239.1.2.3:" + std::to_string(port));
  for (const bool restart : {true, false}) {
    restart ? Crash() : void(Do({"set-flow", "f", "--buffer", "8M"}));
    ASSERT_TRUE((*reader.Receive(kPatience).begin()).is_reset());
    EXPECT_EQ(Entries(), 300);
    Offer(To("239.1.2.3", 300));
    EXPECT_EQ(Take(reader, 3), To("239.1.2.3", 300));
  }
}

TEST_F(Subscribing, AReaderThatTheEnvelopeNoLongerCoversIsTold) {
  const auto file = [](const std::string& dst) {
    return FileFlow("f", "'any'", "on_demand = true\ndst = '" + dst + "'\n");
  };
  StartWith(file("239.1.0.0/16"));
  client::Reader kept = Attach("239.1.0.1:1"), stranded = Attach("239.1.200.1:1"),
                 later = Attach("239.1.1.1:1");
  EXPECT_EQ(Reload(file("239.1.0.0/17")).status, 0);
  EXPECT_EQ((*stranded.Receive(kPatience).begin()).reason(), NICD_END_REVOKED);
  EXPECT_TRUE(Contains(nicd_last_error(stranded.get()), "flow f no longer covers 239.1.200.1:1"));
  EXPECT_EQ(Entries(), 2);
  Offer(To("239.1.0.1", 1));
  EXPECT_EQ(Take(kept, 3), To("239.1.0.1", 1));

  StartWith(file("239.1.0.0/24"));
  EXPECT_EQ((*later.Receive(kPatience).begin()).reason(), NICD_END_REFUSED);
  EXPECT_TRUE(Contains(nicd_last_error(later.get()), "239.1.1.1:1: it is outside"));
}

TEST_F(Subscribing, AFileWaitsForAllOfAReadersSubscriptions) {
  std::vector<Frame> frames = To("239.1.0.2", 2, 1);
  frames.push_back(To("239.1.0.9", 9, 1)[0]);
  frames.push_back(To("239.1.0.1", 1, 1)[0]);
  WriteCapture(nicd().dir() / "in.pcap", frames);
  Do({"add-interface", nicd().dir() / "in.pcap"});
  AddFlow();
  client::Reader reader = Attach("239.1.0.1:1,239.1.0.2:2");
  EXPECT_EQ(Take(reader, 3), (std::vector{frames[0], frames[2]}));
}

TEST_F(Subscribing, AUserIsShownTheFlowsThatTheyMayReadAndNoOthers) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root: another user";
  std::string ports = "1";
  for (int port = 2; port <= 1000; ++port) ports += "," + std::to_string(port);
  AddFlow({"--udp", ports, "--src", "10.0.0.0/8", "--vlan", "7", "--queues", "2"});
  Do({"add-rule", "f", "--dst", "ff15::4", "--no-join", "--dst-mac", "33:33:0:0:0:4", "--queue",
      "1"});
  nicd().AddFlow({"--name", "secret", "--tcp", "4444", "--buffer", "1M"});
  const auto list = [&](const Args& more) {
    return nicd().Nicctl(Join({"list-flows"}, more), Nobody());
  };
  const std::string whole = Do({"--json", "list-flows", "f"});
  const size_t rules = whole.find("\"rules\"");
  EXPECT_TRUE(
      Contains(list({"--json"}).out, whole.substr(rules, whole.find("\"buffer_bytes\"") - rules)));
  EXPECT_TRUE(Contains(list({}).out, "and 1000 more rules (on demand)"));
  EXPECT_FALSE(Contains(list({"--json"}).out, "secret"));
  EXPECT_TRUE(FailsWith(list({"secret"}), {"no flow secret that you may read"}));
  EXPECT_EQ(client::ListFlows(nicd().run_dir()).size(), 2);
  EXPECT_TRUE(Contains(list({"--json"}).out, R"("state":"up")"));
  nicd().model().Inject({nicsim::Fault::kLinkDown});
  EXPECT_TRUE(WaitUntil([&] { return Contains(list({"--json"}).out, R"("state":"down")"); }));
}

using SubscribingOnVeth = OnVeth;

TEST_F(SubscribingOnVeth, AGroupIsJoinedOnReturnAndLeftWithItsReader) {
  Do({"add-interface", Network::kNear});
  nicd().AddFlow({"--name", "f", "--on-demand", "--dst", "239.1.0.0/16"});
  const auto joined = [] {
    return Contains(RunProgram({"ip", "maddr", "show", Network::kNear}).out, "239.1.");
  };
  std::optional<client::Reader> reader(std::in_place, "f",
                                       client::ReaderOptions{.run_dir = nicd().run_dir()});
  EXPECT_FALSE(joined());
  reader->Subscribe("239.1.2.3:30001");
  EXPECT_FALSE(ReadReports(network_->Seen()).empty());
  EXPECT_TRUE(joined());
  Offer(To("239.1.2.3", 30002));
  Offer(To("239.1.2.3", 30001));
  EXPECT_EQ(Take(*reader, 3), To("239.1.2.3", 30001));
  EXPECT_EQ(nicd().Stats().flows(0).received_packets(), 3);
  reader.reset();
  EXPECT_TRUE(WaitUntil([&] { return !joined(); }));
}

}  // namespace
}  // namespace nicd::test
