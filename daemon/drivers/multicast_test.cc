#include "daemon/drivers/multicast.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>

#include "absl/strings/match.h"

namespace nicd {
namespace {

Rule Group(const char* groups, const char* source = nullptr) {
  Rule rule = {.join = true};
  rule.match.dst = *ParsePrefix(groups);
  if (source != nullptr) rule.match.src = *ParsePrefix(source);
  return rule;
}

// How many lines of one of the kernel's tables have `text`.
int Listed(const char* table, const char* text) {
  std::ifstream file(absl::StrCat("/proc/thread-self/net/", table));
  int count = 0;
  for (std::string line; std::getline(file, line);) count += absl::StrContains(line, text) ? 1 : 0;
  return count;
}

// That table writes an address as a little-endian number.
int Ipv4Groups() { return Listed("igmp", "01EF "); }  // 239.1.0.0/16.

// Each test has a network of its own, with default sysctls.
class MulticastTest : public testing::Test {
 protected:
  void SetUp() override {
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
      GTEST_SKIP() << "needs root or user namespaces: for a network namespace";
    }
    ASSERT_TRUE(multicast_.Bind("lo").ok());
  }

  absl::Status Join(const std::vector<Rule>& rules) { return multicast_.Join(rules); }

  Multicast multicast_;
};

TEST_F(MulticastTest, JoinsHundredsOfGroupsAndLeavesEachWithItsLastUser) {
  ASSERT_EQ(Join({Group("239.1.0.0/23"), Group("239.1.0.8/29")}), absl::OkStatus());
  EXPECT_EQ(Ipv4Groups(), 512);
  multicast_.Leave(Group("239.1.0.0/23"));
  EXPECT_EQ(Ipv4Groups(), 8);
  multicast_.Leave(Group("239.1.0.8/29"));
  EXPECT_EQ(Ipv4Groups(), 0);
}

TEST_F(MulticastTest, JoinsThousandsOfIpv6Groups) {
  if (!std::ifstream("/proc/thread-self/net/igmp6")) GTEST_SKIP() << "needs a kernel with IPv6";
  ASSERT_EQ(Join({Group("ff15::/116")}), absl::OkStatus());
  EXPECT_EQ(Listed("igmp6", " ff15"), 4096);
  multicast_.Leave(Group("ff15::/116"));
  EXPECT_EQ(Listed("igmp6", " ff15"), 0);
}

TEST_F(MulticastTest, SourcesOfOneGroupComeAndGoSeparately) {
  const Rule first = Group("239.1.0.0/26", "192.0.2.1");
  ASSERT_EQ(Join({first, Group("239.1.0.1", "192.0.2.2"), Group("239.1.0.2")}), absl::OkStatus());
  // The kernel lists a device's sources only if its newest group has some.
  ASSERT_EQ(Join({Group("239.1.1.0", "192.0.2.3")}), absl::OkStatus());
  EXPECT_EQ(Listed("mcfilter", "0xc0000201"), 64);
  multicast_.Leave(first);
  EXPECT_EQ(Listed("mcfilter", "0xc0000201"), 0);
  EXPECT_EQ(Listed("mcfilter", "0xc0000202"), 1);
  EXPECT_EQ(Ipv4Groups(), 3);
}

TEST_F(MulticastTest, MembershipsFollowADeviceThatReturns) {
  ASSERT_TRUE(multicast_.Bind("absent0").ok());
  ASSERT_TRUE(Join({Group("239.1.0.0/27")}).ok());
  EXPECT_EQ(Ipv4Groups(), 0);
  ASSERT_TRUE(multicast_.Bind("lo").ok());
  EXPECT_EQ(Ipv4Groups(), 32);
}

TEST_F(MulticastTest, TooWideARuleJoinsNothing) {
  const absl::Status status = Join({Group("239.1.0.1"), Group("239.1.0.0/19")});
  EXPECT_TRUE(absl::StrContains(status.message(), "--no-join")) << status;
  EXPECT_EQ(Ipv4Groups(), 0);
}

}  // namespace
}  // namespace nicd
