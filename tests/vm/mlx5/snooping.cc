// Joins under Linux's own filters, VLAN devices and bonds, where a flow really takes the queries.
#include "tests/conformance/mlx5/model_rig.h"
#include "tests/conformance/station.h"
#include "tests/support/igmp.h"
#include "tests/support/network.h"

namespace nicd::test {
namespace {

// The model's ports are cabled to each other, and the test is the switch between them.
void ExpectAnswers(GuestRig& rig, const std::vector<uint16_t>& vlans, const std::string& tags) {
  for (const bool ipv6 : {false, true}) {
    const std::string answer = (ipv6 ? "ff15::4 is-exclude" : "239.1.2.4 is-exclude") + tags;
    rig.model().TakeSent();
    rig.Offer(std::array{Build({.ipv6 = ipv6, .vlans = vlans})});
    EXPECT_TRUE(WaitUntil([&] {
      return std::ranges::count(ReadReports(rig.model().TakeSent()), answer) > 0;
    })) << answer;
  }
}

std::string Groups(const std::string& more = "") {
  return "rules {dst: '239.1.2.4' " + more + "} rules {dst: 'ff15::4' " + more + "}";
}

TEST(Snooping, AFlowThatTakesEveryFrameGetsTheQueriesAndKeepsItsJoins) {
  GuestRig rig({});
  Station nicd(rig);
  Tap& tap = nicd.Open("f", Groups() + " rules {all: true}");
  ExpectAnswers(rig, {}, "");
  nicd.Settle();
  EXPECT_EQ(std::ranges::count(tap.Take(), Build({})), 1);
}

TEST(Snooping, ATaggedJoinNeedsNoVlanDeviceAndUsesOneThatComes) {
  GuestRig rig({});
  Station nicd(rig);
  nicd.Open("f", Groups("vlan: 100"));
  ExpectAnswers(rig, {100}, " vlan 8100:100");
  Network::Ip({"link", "add", "link", "port0", "name", "feeds", "up", "type", "vlan", "id", "100"});
  nicd.Await("the join", [] {
    return Contains(RunProgram({"ip", "maddr", "show", "feeds"}).out, "239.1.2.4");
  });
  ExpectAnswers(rig, {100}, " vlan 8100:100");
  Network::Ip({"link", "delete", "feeds"});
  ExpectAnswers(rig, {100}, " vlan 8100:100");
}

TEST(Snooping, AMemberOfABondAnswers) {
  GuestRig rig({});
  Station nicd(rig);
  nicd.Open("f", Groups() + Groups("vlan: 100"));
  Network::Ip(
      {"link", "add", "name", "lag", "mtu", "9100", "type", "bond", "mode", "active-backup"});
  Network::Ip({"link", "set", "port0", "down"});
  Network::Ip({"link", "set", "port0", "master", "lag"});
  Network::Ip({"link", "set", "lag", "up"});
  nicd.Await("the join", [&] {
    return nicd.Interface().state() == "up" && nicd.Flow("f").joins(0).netdev() == "lag" &&
           ReadFile("/sys/class/net/lag/operstate") == "up\n";
  });
  ExpectAnswers(rig, {}, "");
  ExpectAnswers(rig, {100}, " vlan 8100:100");
  Network::Ip({"link", "delete", "lag"});
}

TEST(Snooping, AfXdpOpensTheCardsVlanFilter) {
  const auto prepare = [](const char* mtu, const char* stripping) {
    Network::Ip({"link", "set", "port0", "mtu", mtu});
    EXPECT_EQ(RunProgram({"ethtool", "-K", "port0", "rxvlan", stripping}).status, 0);
  };
  {
    GuestRig rig({.mode = "auto", .device = "port0", .more = "driver: 'xdp'"});
    prepare("1500", "off");
    Station nicd(rig);
    Tap& tap = nicd.Open("f", Groups("vlan: 100"));
    EXPECT_EQ(nicd.Interface().driver(), "xdp");
    ExpectAnswers(rig, {100}, " vlan 8100:100");
    rig.Offer(Frames({.vlans = {100}, .dst = "239.1.2.4"}, 5));
    nicd.Await("the feed", [&] { return tap.packets.size() == 5; });
  }
  prepare("9100", "on");
}

}  // namespace
}  // namespace nicd::test
