// Joins behind a mock switch that sends queries and counts the reports, with each live driver.
#include "tests/e2e/control.h"
#include "tests/support/igmp.h"

namespace nicd::test {
namespace {

constexpr char kIpv4Group[] = "239.1.2.4";
constexpr char kIpv6Group[] = "ff15::4";

class Snooping : public OnVeth, public testing::WithParamInterface<bool> {
 protected:
  static bool OnModel() { return GetParam(); }

  void SetUp() override {
    OnVeth::SetUp();
    if (IsSkipped()) return;
    // As on a port that is only for feeds, under systemd's defaults.
    Network::Ip({"address", "flush", "dev", Network::kNear});
    Put("/proc/sys/net/ipv4/conf/all/rp_filter", "2");
    Put("/proc/sys/net/ipv6/conf/near/disable_ipv6", "1");
    if (OnModel()) nicd_.emplace(DaemonOptions{.nicsim = {"--cable", Network::kNear}});
    Do({"add-interface", OnModel() ? "mlx5_0" : Network::kNear});
  }

  void Join(const Args& flags = {}) {
    nicd().AddFlow(test::Join(
        {"--name", "f", "--buffer", "2M", "--dst", kIpv4Group, "--dst", kIpv6Group}, flags));
  }

  // Since the last query.
  std::vector<std::string> Reports() {
    return ReadReports(std::span(network_->Seen()).subspan(seen_));
  }
  testing::AssertionResult Hears(const std::string& report) {
    if (WaitUntil([&] { return std::ranges::count(Reports(), report) > 0; }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "no " << report << " among " << testing::PrintToString(Reports());
  }
  void Ask(const Query& query) {
    seen_ = network_->Seen().size();
    network_->Send(Build(query));
  }

  // The older versions come last, since a host keeps to them.
  void ExpectEveryQueryAnswered(const std::vector<uint16_t>& vlans = {},
                                const std::string& tags = "") {
    for (const bool old : {false, true}) {
      for (const std::string group : {kIpv4Group, kIpv6Group}) {
        for (const std::string& asked : {std::string(), group}) {
          Ask({group == kIpv6Group, old, asked, vlans});
          EXPECT_TRUE(Hears(group + (old ? " old-report" : " is-exclude") + tags));
        }
      }
    }
  }

  size_t seen_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Drivers, Snooping, testing::Bool(),
                         [](const auto& info) { return info.param ? "mlx5" : "xdp"; });

TEST_P(Snooping, QueriesAreAnsweredOnAPortWithNoAddressAndShown) {
  Join();
  EXPECT_TRUE(Hears("ff15::4 to-exclude"));
  EXPECT_FALSE(Flow("f").joins(0).has_queried_ms_ago());
  EXPECT_TRUE(Contains(nicd().Nicctl({"doctor"}).out,
                       "joined 239.1.2.4, by IGMPv3 on near; last queried never"));
  ExpectEveryQueryAnswered();
  const v1::Flow flow = Flow("f");
  ASSERT_EQ(flow.joins_size(), 2);
  EXPECT_TRUE(flow.joins(0).has_queried_ms_ago() && flow.joins(1).has_queried_ms_ago());
  EXPECT_EQ(flow.joins(1).protocol(), "MLDv1");
  EXPECT_TRUE(Contains(Do({"list-flows"}), "LAST-QUERIED"));
  EXPECT_FALSE(Contains(nicd().Nicctl({"doctor"}).out, "never"));
  EXPECT_EQ(ReadFile("/proc/sys/net/ipv4/conf/all/rp_filter"), "2\n");
}

TEST_P(Snooping, QueriesAreAnsweredOnAPortOfABridge) {
  Join();
  Network::Ip({"link", "add", "br0", "up", "type", "bridge"});
  Network::Ip({"link", "set", Network::kNear, "master", "br0"});
  ExpectEveryQueryAnswered();
}

TEST_P(Snooping, ATaggedRuleJoinsAnswersAndLeavesWithItsTagAlone) {
  Join({"--vlan", "100"});
  EXPECT_TRUE(Hears("239.1.2.4 to-exclude vlan 8100:100"));
  EXPECT_TRUE(Hears("ff15::4 to-exclude vlan 8100:100"));
  Ask({});
  Ask({.vlans = {200}});
  Ask({.ipv6 = true, .vlans = {100, 5}});
  EXPECT_TRUE(Hears("ff15::4 is-exclude vlan 88a8:100 vlan 8100:5"));
  EXPECT_FALSE(Flow("f").joins(0).has_queried_ms_ago());
  ExpectEveryQueryAnswered({100}, " vlan 8100:100");
  nicd().RemoveFlow("f");
  EXPECT_TRUE(Hears("239.1.2.4 old-leave vlan 8100:100"));
  for (const std::string& report : ReadReports(network_->Seen())) {
    if (report.starts_with(kIpv4Group) || report.starts_with(kIpv6Group)) {
      EXPECT_TRUE(Contains(report, ":100"));
    }
  }
}

TEST_P(Snooping, AFlowThatTakesEveryFrameGetsTheQueriesAndKeepsItsJoins) {
  Join();
  Do({"add-rule", "f", "--all"});
  ExpectEveryQueryAnswered();
  EXPECT_TRUE(WaitUntil([&] { return nicd().Queue("f").received_packets() == 8; }));
}

TEST_P(Snooping, GroupsAreReportedAgainWhenTheLinkReturns) {
  Join({"--vlan", "100"});
  EXPECT_TRUE(WaitUntil(
      [&] { return std::ranges::count(Reports(), "ff15::4 to-exclude vlan 8100:100") == 2; }));
  Network::Ip({"link", "set", Network::kNear, "down"});
  seen_ = network_->Seen().size();
  Network::Ip({"link", "set", Network::kNear, "up"});
  EXPECT_TRUE(Hears("ff15::4 to-exclude vlan 8100:100"));
  ExpectEveryQueryAnswered({100}, " vlan 8100:100");
}

TEST_P(Snooping, AFlowThatCutsOffAnAddressedHostSaysSoBeforehandToo) {
  const Args add = {"add-flow", "--all", "--buffer", "2M"};
  EXPECT_FALSE(Contains(Do(test::Join(add, {"--dry-run"})), "unreachable"));
  Network::Ip({"link", "add", "br0", "type", "bridge"});
  Network::Ip({"link", "set", Network::kNear, "master", "br0"});
  Network::Ip({"address", "add", "192.0.2.2/24", "dev", "br0"});
  constexpr char kWarning[] =
      "takes the host's own ARP from the kernel, so 192.0.2.2 on br0 is unreachable";
  EXPECT_TRUE(Contains(Do(test::Join(add, {"--dry-run"})), kWarning));
  EXPECT_TRUE(Contains(Do(add), kWarning));
  EXPECT_TRUE(Contains(nicd().process().err(), kWarning));
  EXPECT_TRUE(Contains(nicd().Nicctl({"doctor"}).out, kWarning));
  nicd().RemoveFlow("all");
  EXPECT_FALSE(Contains(Do({"add-flow", "--name", "f", "--udp", "any"}), "unreachable"));
  EXPECT_TRUE(Contains(Do({"add-rule", "f", "--ethertype", "arp"}), kWarning));
}

}  // namespace
}  // namespace nicd::test
