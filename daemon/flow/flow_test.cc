#include <gtest/gtest.h>

#include <random>
#include <set>

#include "daemon/flow/pattern.h"
#include "daemon/flow/rss.h"

namespace nicd {
namespace {

Prefix Net(const char* text) { return *ParsePrefix(text); }
Match Udp(uint16_t first, uint16_t last) {
  return {.protocol = Protocol::kUdp, .dst_ports = {first, last}};
}

TEST(Address, ReadsAnyCaseAndWritesOneForm) {
  EXPECT_EQ(ToString(Net("2001:DB8:0::/33")), "2001:db8::/33");
  EXPECT_EQ(ToString(Net("10.1.2.3/32")), "10.1.2.3");
  EXPECT_EQ(ToString(Net("239.1.0.0/22").Host(777)), "239.1.3.9");
  EXPECT_EQ(ToString(*ParseMac("02-AB-00-00-00-fF")), "02:ab:00:00:00:ff");
  for (const char* bad : {"", "10.1", "10.0.0.0/33", "10.0.0.1/8", "10.0.0.0/", "::/129", "host"}) {
    EXPECT_FALSE(ParsePrefix(bad).ok()) << bad;
  }
  EXPECT_EQ(ToString(Net("10.0.0.0/255.255.240.0")), "10.0.0.0/20");
  EXPECT_FALSE(ParsePrefix("10.0.0.0/0.0.0.255").ok());
  for (const char* text : {"0100.5e01.0203", "0100-5E01-0203", "01005e010203", "1:0:5e:1:2:3"})
    EXPECT_EQ(ParseMac(text).value_or(Mac{}), MacOfGroup(Net("239.129.2.3"))) << text;
  for (const char* bad : {"", "100.5e01.203", "02:00:00:00:00", "02:00:00:00:00:+1", "1.2.3.4"})
    EXPECT_FALSE(ParseMac(bad).ok()) << bad;
}

TEST(Rule, AMulticastDestinationImpliesUdpAndContradictionsAreRefused) {
  EXPECT_EQ(Complete({.dst = Net("ff05::2")})->protocol, Protocol::kUdp);
  EXPECT_EQ(Complete({.dst = Net("0.0.0.0/0")})->protocol, Protocol::kAny);
  EXPECT_FALSE(Complete({.protocol = Protocol::kTcp, .dst = Net("239.0.0.1")}).ok());
  EXPECT_FALSE(Complete({.dst = Net("10.0.0.1"), .src = Net("::1")}).ok());
  EXPECT_FALSE(Complete({.protocol = Protocol::kUdp, .ethertype = 0x0806}).ok());
  EXPECT_FALSE(Complete({.dst_ports = {1, 1}}).ok());
}

TEST(Rule, OverlapNeedsEveryFieldToAgree) {
  const auto overlap = [](const Match& a, const Match& b) {
    EXPECT_EQ(Overlap(*Complete(a), *Complete(b)), Overlap(*Complete(b), *Complete(a)));
    return Overlap(*Complete(a), *Complete(b));
  };
  EXPECT_TRUE(overlap(Udp(1, 10), Udp(10, 20)));
  EXPECT_FALSE(overlap(Udp(1, 9), Udp(10, 20)));
  EXPECT_FALSE(overlap(Udp(1, 9), {.protocol = Protocol::kTcp}));
  EXPECT_TRUE(overlap(Udp(1, 9), {.vlan = 5}));
  EXPECT_FALSE(overlap(Udp(1, 9), {.ethertype = 0x0806}));
  EXPECT_TRUE(overlap({.dst = Net("10.0.0.0/9")}, {.dst = Net("10.127.0.1")}));
  EXPECT_FALSE(overlap({.dst = Net("10.0.0.0/9")}, {.dst = Net("10.128.0.1")}));
  EXPECT_FALSE(overlap({.dst = Net("10.0.0.0/9")}, {.src = Net("::/0")}));
}

TEST(Pattern, ARangeBecomesMasksThatCoverEachOfItsPortsOnce) {
  std::mt19937 random(1);
  std::vector<std::pair<uint16_t, uint16_t>> ranges = {
      {0, 0}, {0, 65535}, {1, 65534}, {65535, 65535}};
  for (int i = 0; i < 20; ++i)
    ranges.emplace_back(std::minmax({uint16_t(random()), uint16_t(random())}));
  for (const auto& [first, last] : ranges) {
    const std::vector<Pattern> patterns = Expand(Udp(first, last));
    EXPECT_LE(patterns.size(), 60U);
    for (uint32_t port = 0; port <= 0xffff; ++port) {
      int hits = 0;
      for (const auto& [value, mask] : patterns)
        hits += (port & mask.dst_port) == value.dst_port ? 1 : 0;
      ASSERT_EQ(hits, port >= first && port <= last ? 2 : 0)
          << first << "-" << last << " at " << port;
    }
  }
}

TEST(Pattern, WhatIsNeitherTcpNorUdpIsCoveredExactly) {
  const std::vector<Pattern> patterns = WithoutTcpAndUdp({}, &Key::protocol);
  for (int protocol = 0; protocol < 256; ++protocol) {
    const auto matches = [&](const Pattern& one) {
      return (protocol & one.mask.protocol) == one.value.protocol;
    };
    EXPECT_EQ(std::ranges::any_of(patterns, matches), protocol != 6 && protocol != 17) << protocol;
  }
}

TEST(Rss, EveryTableIsEvenAndTakesAnAlignedRunToAllItsQueues) {
  constexpr RssKey kKey = SymmetricKey();
  for (uint32_t queues = 2; queues <= 64; ++queues) {
    const RssTable table = MakeRssTable(queues, /*legacy=*/false);
    std::set<uint8_t> used;
    for (uint32_t i = 0; i < queues; ++i) {
      EXPECT_NEAR(std::ranges::count(table, i), 2048.0 / queues, 1) << queues;
      used.insert(table[ToeplitzOfByte(kKey, 1, i) % table.size()]);
    }
    EXPECT_EQ(used.size(), queues);
  }
}

TEST(Rss, ThereIsAWayBackWhereRulesCanMatchBothDirections) {
  const auto way_back = [](const std::vector<Match>& matches) {
    std::vector<Rule> rules(matches.size());
    for (size_t i = 0; i < rules.size(); ++i) rules[i].match = *Complete(matches[i]);
    return HaveWayBack(rules);
  };
  const Match to_one = {.dst = Net("10.0.0.1")};
  EXPECT_TRUE(way_back({{}}));
  EXPECT_TRUE(way_back({Udp(123, 123)}));
  EXPECT_TRUE(way_back({{.dst = Net("10.0.0.0/8")}}));
  EXPECT_TRUE(way_back({to_one, {.vlan = 5, .src = Net("10.0.0.1")}}));
  EXPECT_TRUE(way_back({to_one, {.dst = Net("10.0.0.2")}}));
  EXPECT_FALSE(way_back({to_one, to_one, {.dst = Net("239.0.0.0/8")}, {.ethertype = 0x88f7}}));
  EXPECT_FALSE(way_back({{.protocol = Protocol::kUdp, .dst_ports = {1, 1}, .src_ports = {2, 2}}}));
}

}  // namespace
}  // namespace nicd
