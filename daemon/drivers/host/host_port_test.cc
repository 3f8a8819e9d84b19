#include "daemon/drivers/host/host_port.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "daemon/drivers/host/netdev.h"
#include "daemon/drivers/host/reach.h"
#include "tests/support/files.h"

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
    port_.Bind("lo");
  }

  absl::Status Join(const std::vector<Rule>& rules) { return port_.Add(rules); }
  void Leave(const Rule& rule) { port_.Remove({&rule, 1}); }

  const std::unique_ptr<EventLoop> loop_ = *EventLoop::Create();
  HostPort port_{*loop_, {}};
};

TEST_F(MulticastTest, JoinsHundredsOfGroupsAndLeavesEachWithItsLastUser) {
  ASSERT_EQ(Join({Group("239.1.0.0/23"), Group("239.1.0.8/29")}), absl::OkStatus());
  EXPECT_EQ(Ipv4Groups(), 512);
  Leave(Group("239.1.0.0/23"));
  EXPECT_EQ(Ipv4Groups(), 8);
  Leave(Group("239.1.0.8/29"));
  EXPECT_EQ(Ipv4Groups(), 0);
}

TEST_F(MulticastTest, JoinsThousandsOfIpv6Groups) {
  if (!std::ifstream("/proc/thread-self/net/igmp6")) GTEST_SKIP() << "needs a kernel with IPv6";
  ASSERT_EQ(Join({Group("ff15::/116")}), absl::OkStatus());
  EXPECT_EQ(Listed("igmp6", " ff15"), 4096);
  Leave(Group("ff15::/116"));
  EXPECT_EQ(Listed("igmp6", " ff15"), 0);
}

TEST_F(MulticastTest, SourcesOfOneGroupComeAndGoSeparately) {
  const Rule first = Group("239.1.0.0/26", "192.0.2.1");
  ASSERT_EQ(Join({first, Group("239.1.0.1", "192.0.2.2"), Group("239.1.0.2")}), absl::OkStatus());
  // The kernel lists a device's sources only if its newest group has some.
  ASSERT_EQ(Join({Group("239.1.1.0", "192.0.2.3")}), absl::OkStatus());
  EXPECT_EQ(Listed("mcfilter", "0xc0000201"), 64);
  Leave(first);
  EXPECT_EQ(Listed("mcfilter", "0xc0000201"), 0);
  EXPECT_EQ(Listed("mcfilter", "0xc0000202"), 1);
  EXPECT_EQ(Ipv4Groups(), 3);
}

TEST_F(MulticastTest, MembershipsFollowADeviceThatReturns) {
  port_.Bind("absent0");
  ASSERT_TRUE(Join({Group("239.1.0.0/27")}).ok());
  EXPECT_EQ(Ipv4Groups(), 0);
  port_.Bind("lo");
  EXPECT_EQ(Ipv4Groups(), 32);
}

TEST_F(MulticastTest, TooWideARuleJoinsNothing) {
  const absl::Status status = Join({Group("239.1.0.1"), Group("239.1.0.0/19")});
  EXPECT_TRUE(absl::StrContains(status.message(), "--no-join")) << status;
  EXPECT_EQ(Ipv4Groups(), 0);
}

TEST(Reach, OnlyRulesThatTakeTheHostsOwnTrafficAreWarnedOf) {
  const Prefix host = *ParsePrefix("192.0.2.2");
  Topology topology = {.addresses = {{"eth0", 0, *ParsePrefix("fe80::2")}, {"eth0.5", 5, host}}};
  const auto warning = [&](const Match& match, std::optional<uint8_t> rank = {}) {
    const Rule rule = {.match = *Complete(match), .rank = rank};
    return WarnOfCutOff(std::array{&rule}, topology);
  };
  for (const Match& match :
       {Match{}, {.vlan = 5}, {.ethertype = 0x0806}, {.protocol = Protocol::kTcp}, {.dst = host}})
    EXPECT_TRUE(absl::StrContains(warning(match), "192.0.2.2 on eth0.5 is unreachable"))
        << ToString(match);
  for (const Match& match : {Match{.vlan = 6},
                             {.protocol = Protocol::kUdp},
                             {.ethertype = 0x86dd},
                             {.src = host},
                             {.dst_mac = Mac{1}}})
    EXPECT_EQ(warning(match), "") << ToString(match);
  EXPECT_EQ(warning({}, /*rank=*/0), "");
}

TEST(Netdev, TheNumaNodeIsThatOfTheDeviceInThisNamespace) {
  const test::TempDir sysfs;
  std::filesystem::create_directories(sysfs / "class/net/eth0/device");
  std::ofstream(sysfs / "class/net/eth0/ifindex") << 7;
  std::ofstream(sysfs / "class/net/eth0/device/numa_node") << 1;
  EXPECT_EQ(NumaNodeOf({.name = "eth0", .index = 7}, sysfs.path()), 1U);
  EXPECT_EQ(NumaNodeOf({.name = "eth0", .index = 8}, sysfs.path()), std::nullopt);
  std::ofstream(sysfs / "class/net/eth0/device/numa_node") << -1;
  EXPECT_EQ(NumaNodeOf({.name = "eth0", .index = 7}, sysfs.path()), std::nullopt);
}

}  // namespace
}  // namespace nicd
