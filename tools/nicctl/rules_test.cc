#include "proto/match/rules.h"

#include <gtest/gtest.h>

#include "proto/match/parse.h"
#include "tools/nicctl/output/views.h"

namespace nicd::ctl {
namespace {

using Lines = std::vector<std::string>;

Lines Expand(const MatchOptions& match) {
  const auto rules = ExpandRules(match);
  EXPECT_TRUE(rules.ok()) << rules.status();
  Lines lines;
  if (rules.ok()) std::ranges::transform(*rules, std::back_inserter(lines), DescribeRule);
  return lines;
}

testing::AssertionResult Refuses(const MatchOptions& match, const char* words) {
  const absl::Status status = ExpandRules(match).status();
  if (status.message().find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << status;
}

Lines Numbered(const std::string& prefix, int count) {
  Lines items;
  for (int i = 0; i < count; ++i) items.push_back(prefix + std::to_string(i));
  return items;
}

TEST(Parse, NumbersAreDecimalOrHexadecimal) {
  EXPECT_EQ(ParseNumber("010", "n", 0, 99).value_or(0), 10u);
  EXPECT_EQ(ParseNumber("0X88f7", "n", 0, 65535).value_or(0), 0x88f7u);
  for (const char* text : {"", "0x", "-1", "+1", "1.0", "1e3", " 1", "1x", "0x-1", "0", "100",
                           "18446744073709551617"}) {
    EXPECT_FALSE(ParseNumber(text, "n", 1, 99).ok()) << text;
  }
}

TEST(Parse, Ports) {
  EXPECT_EQ(*ParsePorts("53"), (Ports{53, 53}));
  EXPECT_EQ(*ParsePorts("0-65535"), (Ports{0, 65535}));
  for (const char* text : {"-", "-5", "5-", "1-2-3", "5-0", "65536", "1-65536", "dns"}) {
    EXPECT_FALSE(ParsePorts(text).ok()) << text;
  }
}

TEST(Rules, OnePortIsOneRuleWithNothingElseSet) {
  const auto rules = ExpandRules({.udp = {"12345"}});
  ASSERT_EQ(rules->size(), 1u);
  EXPECT_EQ(rules->front().ShortDebugString(),
            R"(protocol: "udp" dst_ports { first: 12345 last: 12345 })");
}

TEST(Rules, EveryFlagReachesItsField) {
  const auto rules = ExpandRules({.tcp = {"1-2"},
                                  .src_port = {"3-4"},
                                  .dst = {"d"},
                                  .src = {"s"},
                                  .vlan = {"0"},
                                  .dst_mac = {"dm"},
                                  .src_mac = {"sm"},
                                  .ethertype = {"0x800"},
                                  .no_join = true});
  ASSERT_EQ(rules->size(), 1u);
  EXPECT_EQ(rules->front().ShortDebugString(),
            R"(protocol: "tcp" dst_ports { first: 1 last: 2 } src_ports { first: 3 last: 4 } )"
            R"(dst: "d" src: "s" vlan: 0 dst_mac: "dm" src_mac: "sm" ethertype: 2048 )"
            R"(no_join: true)");
  EXPECT_EQ(DescribeRule(rules->front()),
            "--tcp 1-2 --src-port 3-4 --dst d --src s --vlan 0 --dst-mac dm --src-mac sm "
            "--ethertype 0x0800 --no-join");
}

TEST(Rules, PortZeroIsNotAnyPort) {
  EXPECT_EQ(Expand({.udp = {"0"}, .tcp = {"ANY"}}), (Lines{"--udp 0", "--tcp any"}));
}

TEST(Rules, ProtocolsAreAlternativesAndOtherFlagsMultiply) {
  EXPECT_EQ(Expand({.udp = {"53"}, .tcp = {"80-81"}, .vlan = {"1, 2", "1"}}),
            (Lines{"--udp 53 --vlan 1", "--udp 53 --vlan 2", "--tcp 80-81 --vlan 1",
                   "--tcp 80-81 --vlan 2"}));
}

TEST(Rules, AddressesPairWithinAFamily) {
  EXPECT_EQ(Expand({.dst = {"10.0.0.0/8,fd00::/8"}, .src = {"::1", "10.1.1.1"}}),
            (Lines{"--dst 10.0.0.0/8 --src 10.1.1.1", "--dst fd00::/8 --src ::1"}));
  EXPECT_EQ(Expand({.src = {"::1"}}), Lines{"--src ::1"});
  EXPECT_TRUE(Refuses({.dst = {"10.0.0.1"}, .src = {"::1"}}, "one family"));
}

TEST(Rules, AllStandsAlone) {
  EXPECT_EQ(Expand({.all = true}), Lines{"--all"});
  EXPECT_TRUE(Refuses({.udp = {"1"}, .all = true}, "--all matches every frame"));
  EXPECT_TRUE(Refuses({.no_join = true}, "nothing to match"));
}

TEST(Rules, BadValuesAreNamed) {
  EXPECT_TRUE(Refuses({.udp = {"70000"}}, "port 70000 is out of range"));
  EXPECT_TRUE(Refuses({.src_port = {"9-3"}}, "write 3-9"));
  EXPECT_TRUE(Refuses({.vlan = {"4096"}}, "VLAN id 4096 is out of range"));
  EXPECT_TRUE(Refuses({.ethertype = {"0x10000"}}, "ethertype 0x10000 is out of range"));
  EXPECT_TRUE(Refuses({.udp = {"1"}, .dst = {""}}, "--dst has an empty value"));
  EXPECT_TRUE(Refuses({.udp = {"1,,2"}}, "--udp has an empty value"));
}

TEST(Rules, TheLimitCountsOnlyRulesThatAreMade) {
  MatchOptions match = {.udp = Numbered("", 128), .dst = Numbered("10.0.0.", 128)};
  match.src = Numbered("fd00::", 200);
  match.src.emplace_back("10.1.1.1");
  EXPECT_EQ(Expand(match).size(), kMaxExpandedRules);
  match.tcp = {"1"};
  EXPECT_TRUE(Refuses(match, "more than 16384 rules"));
}

TEST(Rules, AProductBeyond64BitsIsRefusedWithoutBeingBuilt) {
  const Lines many = Numbered("", 4096);
  EXPECT_TRUE(Refuses({.dst = many, .src = many}, "more than 16384 rules"));
  EXPECT_TRUE(Refuses({.udp = many,
                       .src_port = many,
                       .vlan = many,
                       .dst_mac = many,
                       .src_mac = many,
                       .ethertype = many},
                      "more than 16384 rules"));
}

}  // namespace
}  // namespace nicd::ctl
