#include "proto/match/rules.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "proto/match/list_file.h"
#include "proto/match/parse.h"
#include "tests/support/one_line.h"
#include "tools/nicctl/output/views.h"

namespace nicd::ctl {
namespace {

using Lines = std::vector<std::string>;

absl::StatusOr<std::vector<v1::Rule>> ExpandRules(const MatchOptions& match) {
  Lines warnings;
  auto rules = nicd::ExpandRules(match, warnings);
  EXPECT_EQ(warnings, Lines{});
  return rules;
}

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
  for (const char* text : {"5000-5007", "5000 - 5007", "5000:5007", "5000+7"})
    EXPECT_EQ(ParsePorts(text).value_or(Ports{}), (Ports{5000, 5007})) << text;
  EXPECT_EQ(ParsePorts("NTP").value_or(Ports{}), (Ports{123, 123}));
  EXPECT_EQ(ParsePorts("ftp-data").value_or(Ports{}), (Ports{20, 20}));
  for (const char* text :
       {"-", "-5", "5-", "1-2-3", "5-0", "65536", "1-65536", "65535+1", "nosuch"}) {
    EXPECT_FALSE(ParsePorts(text).ok()) << text;
  }
}

TEST(Rules, OnePortIsOneRuleWithNothingElseSet) {
  const auto rules = ExpandRules({.udp = {"12345"}});
  ASSERT_EQ(rules->size(), 1u);
  EXPECT_EQ(test::OneLine(rules->front()),
            R"(protocol: "udp" dst_ports { first: 12345 last: 12345 })");
}

TEST(Rules, EveryFlagReachesItsField) {
  const auto rules = ExpandRules({.tcp = {"1-2"},
                                  .src_port = {"3-4"},
                                  .dst = {"::1"},
                                  .src = {"::2"},
                                  .vlan = {"0"},
                                  .dst_mac = {"0200.0000.0001"},
                                  .src_mac = {"02-00-00-00-00-02"},
                                  .ethertype = {"0x800"},
                                  .queue = 0,
                                  .no_join = true});
  ASSERT_EQ(rules->size(), 1u);
  EXPECT_EQ(test::OneLine(rules->front()),
            R"(protocol: "tcp" dst_ports { first: 1 last: 2 } src_ports { first: 3 last: 4 } )"
            R"(dst: "::1" src: "::2" vlan: 0 dst_mac: "02:00:00:00:00:01" )"
            R"(src_mac: "02:00:00:00:00:02" ethertype: 2048 no_join: true queue: 0)");
  EXPECT_EQ(DescribeRule(rules->front()),
            "--tcp 1-2 --src-port 3-4 --dst ::1 --src ::2 --vlan 0 --dst-mac 02:00:00:00:00:01 "
            "--src-mac 02:00:00:00:00:02 --ethertype 0x0800 --no-join --queue 0");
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
  const Lines hosts = Numbered("fd00::", 4096);
  Lines macs;
  for (int i = 1000; i < 5096; ++i) macs.push_back(absl::StrCat("0200.0000.", i));
  EXPECT_TRUE(Refuses({.dst = hosts, .src = hosts}, "more than 16384 rules"));
  EXPECT_TRUE(Refuses({.udp = many,
                       .src_port = many,
                       .vlan = many,
                       .dst_mac = macs,
                       .src_mac = macs,
                       .ethertype = Numbered("0x", 4096)},
                      "more than 16384 rules"));
}

TEST(Spellings, AGroupWithItsPortIsOneRule) {
  for (const char* text :
       {"239.1.2.3:5000", "udp://@239.1.2.3:5000", "239.1.2.3.5000", "\u00a0239.1.2.3 : 5000"}) {
    EXPECT_EQ(Expand({.dst = {text}}), Lines{"--udp 5000 --dst 239.1.2.3"}) << text;
  }
  EXPECT_EQ(Expand({.dst = {"239.1.2.3:1\r\n[FF15::4]:2-3\r\n"}}),
            (Lines{"--udp 1 --dst 239.1.2.3", "--udp 2-3 --dst ff15::4"}));
  EXPECT_EQ(
      Expand({.udp = {"1,2"}, .dst = {"239.1.2.3:2,239.1.2.4"}}),
      (Lines{"--udp 1 --dst 239.1.2.4", "--udp 2 --dst 239.1.2.3", "--udp 2 --dst 239.1.2.4"}));
  EXPECT_EQ(Expand({.tcp = {"any"}, .dst = {"10.0.0.1:80"}, .src = {"10.0.0.2:9"}}),
            Lines{"--tcp 80 --src-port 9 --dst 10.0.0.1 --src 10.0.0.2"});
}

TEST(Spellings, ARangeIsCoveredExactly) {
  for (const char* text : {"239.1.2.0+7", "239.1.2.0-239.1.2.7", "239.1.2.0 \u2013 239.1.2.7",
                           "239.1.2.0-7", "239.1.2.0/255.255.255.248"}) {
    EXPECT_EQ(Expand({.dst = {text}}), Lines{"--dst 239.1.2.0/29"}) << text;
  }
  EXPECT_EQ(Expand({.dst = {"239.1.2.255+3:7148"}}),
            (Lines{"--udp 7148 --dst 239.1.2.255", "--udp 7148 --dst 239.1.3.0/31",
                   "--udp 7148 --dst 239.1.3.2"}));
  EXPECT_EQ(Expand({.src = {"::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff,[ff15::10]+15"}}),
            (Lines{"--src ::/0", "--src ff15::10/124"}));
}

TEST(Spellings, WhatIsAmbiguousShowsHowToWriteIt) {
  EXPECT_TRUE(Refuses({.dst = {"239.001.002.003:5000"}}, "write 239.1.2.3"));
  EXPECT_TRUE(Refuses({.dst = {"ff15::4:30001"}}, "write [ff15::4]:30001"));
  EXPECT_TRUE(Refuses({.dst = {"10.0.0.1:53"}}, "--udp any or --tcp any"));
  EXPECT_TRUE(Refuses({.udp = {"6000"}, .dst = {"239.1.2.3:5000"}}, "give the port once"));
  EXPECT_TRUE(Refuses({.tcp = {"any"}, .dst = {"239.1.2.3:5000"}}, "use --udp"));
  EXPECT_TRUE(Refuses({.dst = {"239.1.2.7-239.1.2.0"}}, "write 239.1.2.0-239.1.2.7"));
  EXPECT_TRUE(Refuses({.dst = {"255.255.255.250+6"}}, "past the last address"));
  EXPECT_TRUE(Refuses({.dst = {"@feeds"}}, "--dst-file feeds"));
}

TEST(Spellings, AnEthertypeIsHexadecimalUnlessItCanBeDecimal) {
  EXPECT_EQ(Expand({.ethertype = {"88f7,88-CC,0806,IPv6,2048"}}),
            (Lines{"--ethertype 0x88f7", "--ethertype 0x88cc", "--ethertype 0x0806",
                   "--ethertype 0x86dd", "--ethertype 0x0800"}));
  Lines warnings;
  EXPECT_EQ(ParseEthertype("8892", warnings).value_or(0), 8892);
  ASSERT_TRUE(nicd::ExpandRules({.udp = {"30,001"}}, warnings).ok());
  ASSERT_EQ(warnings.size(), 2U);
  EXPECT_TRUE(warnings[0].ends_with("write 0x8892")) << warnings[0];
  EXPECT_TRUE(warnings[1].starts_with("30,001 is read as two ports")) << warnings[1];
}

std::string Listed(const std::string& contents) {
  const auto endpoints = ParseList(contents, "f");
  if (!endpoints.ok()) return std::string(endpoints.status().message());
  std::string text;
  for (const Endpoint& one : *endpoints)
    absl::StrAppend(&text, ToString(one.prefix), " ", one.ports.value_or(Ports{}).first, ";");
  return text;
}

TEST(ListFile, IsReadAsPeopleSaveIt) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("239.1.2.3\t5000\r\n239.1.2.4\t5001\r\n")) utf16 += {c, '\0'};
  for (const std::string& contents : Lines{
           "239.1.2.3:5000\n239.1.2.4:5001",
           "\ufeff239.1.2.3:5000 \r\n\r\n239.1.2.4: 5001\r\n",
           "239.1.2.3:5000\r239.1.2.4 : 5001\r",
           "# A side\n239.1.2.3:5000 # 239.9.9.9:1\n//239.9.9.9:2\n239.1.2.4:5001 channel 310\n",
           ("Feeds v1.2.3, as of "
            "24.12.2026\n\nChannel;Group;Port\n310;239.1.2.3;5000\n;;\n;239.1.2.4;5001\n"),
           "\"group\",\"port\"\n\"239.1.2.3\",\"5000\"\n\"239.1.2.4\",\"5001\"\n",
           "| ES | 239.1.2.3 | 5000 | 239.1.2.4 | 5001 |\n",
           "239.1.2.3:5000, udp://239.1.2.4:5001,\n",
           utf16,
       }) {
    EXPECT_EQ(Listed(contents), "239.1.2.3 5000;239.1.2.4 5001;") << contents;
  }
  EXPECT_EQ(Listed("239.1.2.0 - 239.1.2.7, 5000\nff15::4 5001\n"),
            "239.1.2.0/29 5000;ff15::4 5001;");
}

TEST(ListFile, ALineThatIsUnclearIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"239.1.2.3:5000\n239.1.2:5001", "f:2: '239.1.2' is not an IP address"},
      {"239.1.2.3,5000\n239.1.24,5001", "f:2: '239.1.24' is not an IP address"},
      {"\n239.001.002.003:5000", "f:2: '239.001.002.003' is ambiguous"},
      {"239.1.2.3,100,5000", "f:1: cannot tell which number"},
      {"5000,239.1.2.3", "f:1: cannot tell which number"},
      {"239.1.2.3,\"30,001\"", "f:1: cannot tell which number"},
      {"239.1.2.3;30.001", "f:1: \"30.001\" is not a valid port"},
      {"239.1.2.3,5000\n239.1.2.4,", "f:2: '239.1.2.4' has no port"},
      {"10.0.0.1 239.1.2.3", "f:1: only one of"},
      {"group,port\n", "f lists no address"},
  };
  for (const auto& [contents, message] : cases)
    EXPECT_TRUE(Listed(contents).starts_with(message)) << Listed(contents);
  EXPECT_TRUE(Refuses({.dst_file = {"/dev/zero"}}, "larger than the 4 MiB"));
  EXPECT_TRUE(Refuses({.dst_file = {"/"}}, "Is a directory"));
}

}  // namespace
}  // namespace nicd::ctl
