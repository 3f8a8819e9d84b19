// The model cabled to a network device, whose kernel joins multicast groups for the daemon.
#include <arpa/inet.h>

#include <cstring>
#include <regex>

#include "tests/e2e/fixture.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

// The kinds of group record, in IGMPv3 and MLDv2 alike.
enum Record : uint8_t { kIsExclude = 2, kLeave = 3, kJoin = 4, kAllowSource = 5, kBlockSource = 6 };

Frame Address(const std::string& text) {
  const bool ipv6 = text.find(':') != std::string::npos;
  Frame bytes(ipv6 ? 16 : 4);
  EXPECT_EQ(inet_pton(ipv6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()), 1);
  return bytes;
}

Frame Concatenate(std::initializer_list<Frame> parts) {
  Frame all;
  for (const Frame& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// ICMP and IGMP keep their checksums in the same place.
Frame WithChecksum(Frame message) {
  const uint16_t sum = InternetChecksum(message);
  std::memcpy(&message[2], &sum, sizeof sum);
  return message;
}

class Cable : public testing::Test {
 protected:
  void SetUp() override {
    if (!Network::Available()) GTEST_SKIP() << "needs root: a network namespace";
    network_.emplace();
    nicd_.emplace(DaemonOptions{.nicsim = {"--cable", Network::kNear}});
  }

  void AddFlow(const std::string& name, const Args& match) {
    nicd_->AddFlow(Join({"--name", name, "--buffer", "8M"}, match));
  }

  bool Sees(const Frame& part) {
    const auto has_it = [&](const Frame& frame) {
      return !std::ranges::search(frame, part).empty();
    };
    return WaitUntil([&] { return std::ranges::any_of(network_->Seen(), has_it); });
  }

  bool Reports(Record record, const std::string& group, const std::string& source = "") {
    return Sees(Concatenate({{record, 0, 0, !source.empty()},
                             Address(group),
                             source.empty() ? Frame() : Address(source)}));
  }

  // How many of the kernel's groups are in 239.1.0.0/16 or ff15::/16.
  static int64_t Joined() {
    const std::string groups = Network::Proc("igmp") + Network::Proc("igmp6");
    const std::regex ours(R"(\t[0-9A-F]{4}01EF | ff15[0-9a-f]{28} )");
    return std::distance(std::sregex_iterator(groups.begin(), groups.end(), ours), {});
  }

  void Send(const std::vector<Frame>& frames) {
    for (const Frame& frame : frames) network_->Send(frame);
  }

  std::optional<Network> network_;
  std::optional<Daemon> nicd_;
};

TEST_F(Cable, CarriesFramesToAReader) {
  nicd_->AddFlow({"--udp", "12345"});
  Reader reader(nicd_->Client(), kFlow);
  Send(Stream(0, 5, {.dst_port = 9}));
  Send(Stream(0, 100, {}, 60, 9014));
  Send(Stream(100, 100, {.vlans = {7}, .dst = "2001:db8::2"}));
  EXPECT_TRUE(reader.Receives(200));
}

TEST_F(Cable, AGroupIsJoinedByItsFirstFlowAndLeftWithItsLast) {
  for (const std::string group : {"239.1.2.3", "ff15::123"}) {
    SCOPED_TRACE(group);
    AddFlow("a", {"--dst", group, "--udp", "12345"});
    EXPECT_TRUE(Reports(kJoin, group));
    AddFlow("b", {"--dst", group, "--udp", "2"});
    Reader reader(nicd_->Client(), "b");
    nicd_->RemoveFlow("a");
    EXPECT_EQ(Joined(), 1);
    Send(Stream(0, 20, {.dst = group, .dst_port = 2}));
    EXPECT_TRUE(reader.Receives(20));
    nicd_->RemoveFlow("b");
    EXPECT_EQ(Joined(), 0);
    EXPECT_TRUE(Reports(kLeave, group));
  }
}

TEST_F(Cable, ASourceMakesTheJoinSpecific) {
  for (const auto& [group, source, stranger] :
       {std::array<std::string, 3>{"232.1.2.3", "192.0.2.1", "192.0.2.9"},
        {"ff35::8000:1", "2001:db8::1", "2001:db8::9"}}) {
    SCOPED_TRACE(group);
    AddFlow("a", {"--dst", group, "--src", source});
    EXPECT_TRUE(Reports(kAllowSource, group, source));
    Reader reader(nicd_->Client(), "a");
    Send(Stream(50, 5, {.src = stranger, .dst = group}));
    Send(Stream(0, 20, {.src = source, .dst = group}));
    EXPECT_TRUE(reader.Receives(20));
    nicd_->RemoveFlow("a");
    EXPECT_TRUE(Reports(kBlockSource, group, source));
  }
}

TEST_F(Cable, FiveHundredGroupsOfEachFamilyNeedNoSysctlAndSigtermLeavesThem) {
  Args groups;
  for (int i = 0; i < 500; ++i) {
    groups.push_back("--dst=239.1." + std::to_string(i / 250) + "." + std::to_string(i % 250));
    groups.push_back("--dst=ff15::" + std::to_string(i + 1));
  }
  AddFlow("many", groups);
  EXPECT_EQ(Joined(), 1000);
  EXPECT_TRUE(Reports(kJoin, "239.1.1.249"));
  EXPECT_TRUE(Reports(kJoin, "ff15::500"));
  Reader reader(nicd_->Client(), "many");
  for (size_t i = 0; i < groups.size(); ++i) {
    Send(Stream(i, 1, {.dst = groups[i].substr(std::strlen("--dst="))}, 80, 200));
  }
  EXPECT_TRUE(reader.Receives(1000));
  nicd_->Stop();
  EXPECT_EQ(Joined(), 0);
}

TEST_F(Cable, NoJoinOnlyMatches) {
  AddFlow("a", {"--dst", "239.1.2.3,ff15::123", "--no-join"});
  EXPECT_EQ(Joined(), 0);
  Reader reader(nicd_->Client(), "a");
  Send(Stream(0, 20, {.dst = "239.1.2.3"}));
  EXPECT_TRUE(reader.Receives(20));
}

TEST_F(Cable, ArpIcmpAndIgmpStillReachTheKernel) {
  const std::string group = "239.1.2.3";
  AddFlow("group", {"--dst", group});
  AddFlow("host", {"--dst", "192.0.2.2", "--udp", "any"});

  const Frame asker = Concatenate({{2, 0, 0, 0, 0, 1}, Address("192.0.2.1")});
  network_->Send(
      FrameBuilder({.dst_mac = Mac{255, 255, 255, 255, 255, 255}, .ethertype = 0x806})
          .With(Concatenate({{0, 1, 8, 0, 6, 4, 0, 1}, asker, Frame(6), Address("192.0.2.2")})));
  EXPECT_TRUE(Sees(Concatenate({{6, 4, 0, 2, 2, 0, 0, 0, 0, 2}, Address("192.0.2.2"), asker})));

  network_->Send(FrameBuilder({.protocol = kIcmp}).With(WithChecksum({8, 0, 0, 0, 1, 2, 3, 4})));
  EXPECT_TRUE(Sees(WithChecksum({0, 0, 0, 0, 1, 2, 3, 4})));

  // A query about one group goes to that group's own address.
  const Frame query = WithChecksum(Concatenate({{0x11, 1, 0, 0}, Address(group), Frame(4)}));
  network_->Send(FrameBuilder({.dst = group, .protocol = kIgmp}).With(query));
  EXPECT_TRUE(Reports(kIsExclude, group));

  // The cable cannot keep a frame from the kernel, but the model knows what a card would have.
  EXPECT_TRUE(WaitUntil([&] { return nicd_->model().GetStats().to_kernel >= 3; }));
  EXPECT_EQ(nicd_->model().GetStats().delivered, 0);
}

}  // namespace
}  // namespace nicd::test
