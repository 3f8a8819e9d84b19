#include <gtest/gtest.h>

#include "tools/nicctl/output/json.h"
#include "tools/nicctl/output/table.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/output/views.h"

namespace nicd::ctl {
namespace {

TEST(Text, KeepsOrdinaryCharacters) {
  EXPECT_EQ(Printable("a \"é€😀\""), "a \"é€😀\"");
  EXPECT_EQ(JsonString("a\\\"é€😀"), R"("a\\\"é€😀")");
}

TEST(Text, SpellsOutControlCharacters) {
  const std::string hostile = {'\x1b', '[',    'J',    '\n',   '\0',  '\x7f',
                               '\xc2', '\x9b', '\xe2', '\x80', '\xae'};
  EXPECT_EQ(Printable(hostile), R"(\x1b[J\x0a\x00\x7f\u009b\u202e)");
  EXPECT_EQ(JsonString(hostile), R"("\u001b[J\u000a\u0000\u007f\u009b\u202e")");
}

TEST(Text, RejectsEveryKindOfBadUtf8) {
  for (const char* text : {"\x80", "\xff", "\xc3", "\xc3(", "\xc0\xaf", "\xe0\x9f\xbf",
                           "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(text)) << Printable(text);
    EXPECT_TRUE(IsUtf8(Printable(text)));
    EXPECT_TRUE(IsUtf8(JsonString(text)));
  }
  EXPECT_EQ(Printable("\xe2\x82z"), R"(\xe2\x82z)");
  EXPECT_EQ(JsonString("\xffz"), R"("\ufffdz")");
}

TEST(Json, CountersAreNumbersAndAbsentOnesAreNull) {
  v1::Stats stats;
  stats.set_monotonic_ns(UINT64_MAX);
  stats.add_interfaces()->set_dropped_port_packets(0);
  EXPECT_EQ(ToJson(stats),
            R"({"interfaces":[{"name":"","dropped_port_packets":0,)"
            R"("dropped_out_of_buffer_packets":null,"link_downs":0,"device_failures":0,)"
            R"("senders":[],"dropped_link_packets":null}],)"
            R"("flows":[],"pollers":[],"monotonic_ns":18446744073709551615})");
}

TEST(Json, ListsAndAbsentMessages) {
  v1::RemoveRulesRequest request;
  request.set_flow("a\"b");
  request.add_ids(1);
  request.add_ids(2);
  EXPECT_EQ(ToJson(request), R"({"flow":"a\"b","ids":[1,2]})");
  EXPECT_EQ(ToJson(v1::AddFlowRequest()), R"({"spec":null})");
  EXPECT_EQ(ToJson(v1::RemoveFlowResponse()), "{}");
}

TEST(Json, FindsBadUtf8AtAnyDepth) {
  v1::AddFlowRequest request;
  request.mutable_spec()->add_rules()->set_dst("é");
  EXPECT_EQ(FindInvalidUtf8(request), std::nullopt);
  request.mutable_spec()->add_rules()->set_src("\xe9");
  EXPECT_EQ(FindInvalidUtf8(request), "\xe9");
}

TEST(Table, AlignsTextLeftAndNumbersRight) {
  Table table = {"NAME", "COUNT", "NOTE"};
  EXPECT_EQ(table.Render(), "");
  table.Add({"café", uint64_t{7}, ""});
  table.Add({"a\tb", std::optional<uint64_t>(), "last"});
  EXPECT_EQ(table.Render(),
            "NAME          COUNT  NOTE\n"
            "café              7  -\n"
            "a\\x09b  unavailable  last\n");
}

TEST(Views, StatsEscapeProcessNamesAndTellAbsentFromZero) {
  v1::Stats stats;
  v1::FlowStats* flow = stats.add_flows();
  flow->add_queues()->add_readers()->set_process("\x1b]0;x\a");
  EXPECT_NE(StatsView(stats).find(R"(\x1b]0;x\x07)"), std::string::npos);
  EXPECT_NE(StatsView(stats).find("unavailable"), std::string::npos);
  flow->set_matched_packets(0);
  EXPECT_EQ(StatsView(stats).find("unavailable"), std::string::npos);
}

TEST(Views, AFlowTakesOneLineAndItsNotesFollow) {
  v1::ListFlowsResponse list;
  EXPECT_EQ(FlowsView(list), "no flows\n");
  v1::Flow* flow = list.add_flows();
  flow->set_name("feed");
  flow->set_state("down");
  flow->set_state_reason("no\ncard");
  flow->mutable_spec()->set_buffer_bytes(64 << 20);
  for (int vlan = 5; vlan < 8; ++vlan) flow->mutable_spec()->add_rules()->set_vlan(vlan);
  EXPECT_EQ(FlowsView(list),
            "NAME  INTERFACE  STATE  QUEUES  BUFFER  READERS  MATCH\n"
            "feed  -          down        0  64 MiB        0  --vlan 5 and 2 more rules\n"
            "\n"
            "feed: no\\x0acard\n");
  EXPECT_NE(FlowDetailsView(list).find("--vlan 7\n"), std::string::npos);
}

}  // namespace
}  // namespace nicd::ctl
