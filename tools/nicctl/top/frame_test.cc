#include "tools/nicctl/top/frame.h"

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "proto/nicd.pb.h"

namespace nicd::ctl {
namespace {

// Every table's rows over two seconds, with single spaces and without headings.
Lines Rows(const std::string& before, const std::string& now) {
  v1::Stats first, second;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(before, &first));
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(now, &second));
  second.set_monotonic_ns(2'000'000'000);
  Lines rows;
  for (const Lines& table : RateTables(first, second)) {
    for (size_t i = 1; i < table.size(); ++i) {
      rows.push_back(absl::StrJoin(absl::StrSplit(table[i], ' ', absl::SkipEmpty()), " "));
    }
  }
  return rows;
}

TEST(RateTables, ShowEachLevel) {
  EXPECT_EQ(Rows(R"(interfaces { name: "p" dropped_port_packets: 10 }
                    flows { name: "f" received_packets: 1000
                            queues { readers { id: 1 delivered_packets: 7 }
                                     readers { id: 2 delivered_packets: 100 } } }
                    pollers { busy_ns: 500000000 })",
                 R"(interfaces { name: "p" dropped_port_packets: 11
                                 senders { process: "s" pid: 8 accepted_packets: 1999000 } }
                    flows { name: "f" interface: "p" received_packets: 4000 received_bytes: 3000000
                            dropped_packets: 14 uncounted_gaps: 2
                            queues { unread_packets: 8 dropped_error_packets: 6
                                     readers { id: 2 pid: 9 process: "a\033[2J" delivered_packets: 300
                                               dropped_ring_packets: 40 dropped_quota_packets: 60
                                               lag_descriptors: 5 held_blocks: 1 quota_blocks: 4 } } }
                    pollers { core: 3 queues: 1 busy_ns: 1500000000 })"),
            (Lines{"p <1 n/a 0 0", "f p n/a 1.50k 12.0M 7 2", "f/0 0 0 4 3 0 0",
                   "a\\x1b[2J 9 f/0 100 20 30 5 25%", "s 8 p 1.00M 0 0 0", "0 3 1 50% 0"}));
}

TEST(RateTables, ShowAReadersNameAndItsBacklog) {
  EXPECT_EQ(Rows("", R"(flows { name: "f" queues { readers { pid: 9 process: "nicctl" name: "tape"
                                                             lag_descriptors: 5 behind_packets: 7 } } })")
                .at(2),
            "tape 9 f/0 0 0 0 12 0%");
}

TEST(RateTables, CountAFlowThatWasAddedAgainFromZero) {
  EXPECT_EQ(Rows(R"(flows { name: "f" received_packets: 1000 })",
                 R"(flows { name: "f" received_packets: 10 })"),
            Lines{"f - n/a 5 0 0 0"});
}

TEST(Fit, ShortensTheLongestTableAndKeepsCharactersWhole) {
  EXPECT_EQ(Fit("ééééééééééééééééé", {{"A", "1", "2", "3", "4", "5"}, {"B", "1"}}, 9, 14),
            (Lines{"éééééééééééééé", "", "A", "1", "2", "... and 3 more", "", "B", "1"}));
}

TEST(Fit, NeverExceedsTheScreen) {
  const std::vector<Lines> tables(6, Lines(9, std::string(50, 'x')));
  for (size_t size = 1; size < 70; ++size) {
    const Lines lines = Fit("title", tables, size, size);
    EXPECT_LE(lines.size(), size);
    for (const std::string& line : lines) EXPECT_LE(line.size(), size);
  }
}

}  // namespace
}  // namespace nicd::ctl
