#include "daemon/drivers/host/responder.h"

#include <gtest/gtest.h>

#include "tests/support/igmp.h"

namespace nicd {
namespace {

using Lines = std::vector<std::string>;

Channel ChannelOf(const char* group, const char* source = nullptr) {
  return {*ParsePrefix(group),
          source != nullptr ? std::optional(*ParsePrefix(source)) : std::nullopt};
}

class ResponderTest : public testing::Test {
 protected:
  void Hear(const test::Query& query) {
    responder_.Hear(igmp::ParseQuery(test::Build(query)).value(), now_);
  }

  // What it reports until nothing is pending. The clock stops at its last report.
  Lines Run() {
    std::vector<test::Frame> frames;
    for (Nanos due = now_; due != kNever; due = responder_.NextDue(now_)) {
      now_ = due;
      const auto batch = igmp::BuildReports(responder_.TakeDue(now_), responder_.version(), {});
      EXPECT_LE(batch.size(), Responder::kFramesPerTick);
      frames.insert(frames.end(), batch.begin(), batch.end());
    }
    for (const test::Frame& frame : frames) EXPECT_LE(frame.size(), 1280U + 14);
    return test::ReadReports(frames);
  }

  Nanos now_ = kSecond;
  Responder responder_;
};

TEST_F(ResponderTest, AJoinIsReportedTwiceAndALeaveOnce) {
  const Channel first = ChannelOf("232.1.2.3", "10.0.0.1");
  const Channel second = ChannelOf("232.1.2.3", "10.0.0.2");
  for (const Channel& channel : {first, second, second, ChannelOf("224.0.0.1")})
    responder_.Join(channel, now_);
  EXPECT_EQ(Run(), Lines(2, "232.1.2.3 allow 10.0.0.1 10.0.0.2"));
  for (const Channel& channel : {first, second}) responder_.Leave(channel, /*report=*/true);
  EXPECT_EQ(Run(), Lines{"232.1.2.3 to-include 10.0.0.2"});
  responder_.Leave(second, /*report=*/true);
  EXPECT_EQ(Run(), Lines{"232.1.2.3 to-include"});
}

TEST_F(ResponderTest, AQueryIsAnsweredForItsGroupsInTheOldestVersionHeardLately) {
  for (const char* group : {"ff15::4", "ff15::5"}) responder_.Join(ChannelOf(group), now_);
  Run();
  Hear({.ipv6 = true});
  EXPECT_EQ(Run(), (Lines{"ff15::4 is-exclude", "ff15::5 is-exclude"}));
  Hear({.ipv6 = true, .group = "ff15::6"});
  EXPECT_EQ(Run(), Lines{});
  for (const bool old : {true, false}) {
    Hear({.ipv6 = true, .old = old, .group = "ff15::5"});
    EXPECT_EQ(Run(), Lines{"ff15::5 old-report"});
  }
  responder_.Leave(ChannelOf("ff15::5"), /*report=*/true);
  EXPECT_EQ(Run(), Lines{"ff15::5 old-leave"});
  now_ += 300 * kSecond;
  Hear({.ipv6 = true});
  EXPECT_EQ(Run(), Lines{"ff15::4 is-exclude"});
}

TEST_F(ResponderTest, TheMostGroupsAreAnsweredInTimeAndAFloodAddsNothing) {
  for (uint32_t i = 0; i < 65536; ++i)
    responder_.Join({ParsePrefix("239.1.0.0/16")->Host(i)}, now_);
  Run();
  for (const bool old : {false, true}) {
    const Nanos asked = now_;
    for (int i = 0; i < 100; ++i) Hear({.old = old, .max_response_ms = 10'000});
    EXPECT_EQ(Run().size(), 65536U);
    EXPECT_GT(now_ - asked, kSecond);
    EXPECT_LT(now_ - asked, 10 * kSecond);
  }
}

TEST_F(ResponderTest, ManySourcesAreSplitOverRecords) {
  for (uint32_t i = 0; i < 200; ++i)
    responder_.Join({*ParsePrefix("ff35::1"), ParsePrefix("2001:db8::/64")->Host(i)}, now_);
  size_t sources = 0;
  for (const std::string& line : Run()) sources += std::ranges::count(line, ' ') - 1;
  EXPECT_EQ(sources, 2U * 200);
}

TEST(Igmp, ADamagedQueryIsNone) {
  for (const bool ipv6 : {false, true}) {
    test::Frame frame = test::Build({.ipv6 = ipv6, .vlans = {7, 8}, .max_response_ms = 1500});
    const igmp::Query query = igmp::ParseQuery(frame).value();
    EXPECT_EQ(std::tuple(query.vlan, query.tags.size(), query.max_response),
              std::tuple(7, 8U, 1500 * kMillisecond));
    for (size_t size = 0; size < frame.size() - 4; ++size)
      EXPECT_FALSE(igmp::ParseQuery(test::Frame(frame.begin(), frame.begin() + size)));
    frame.back() ^= 1;
    EXPECT_FALSE(igmp::ParseQuery(frame));
  }
}

}  // namespace
}  // namespace nicd
