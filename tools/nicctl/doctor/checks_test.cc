#include "tools/nicctl/doctor/checks.h"

#include <gtest/gtest.h>
#include <linux/capability.h>

namespace nicd::ctl {
namespace {

using enum Verdict;

// Each test spoils one thing on a healthy machine.
class Checks : public testing::Test {
 protected:
  void ExpectOnly(const std::string& check, Verdict verdict, const std::string& remedy) const {
    int found = 0;
    for (const Finding& finding : Examine(facts_)) {
      EXPECT_EQ(finding.remedy.empty(), finding.verdict == kOk) << finding.check;
      if (finding.verdict == kOk) continue;
      ++found;
      EXPECT_EQ(finding.check, check) << finding.detail;
      EXPECT_EQ(finding.verdict, verdict) << finding.detail;
      EXPECT_NE(finding.remedy.find(remedy), std::string::npos) << finding.remedy;
    }
    EXPECT_EQ(found, verdict == kOk ? 0 : 1);
  }
  void ExpectHealthy() const { ExpectOnly("", kOk, ""); }
  DeviceFacts& device() { return facts_.devices.at(0); }

  Facts facts_ = {.daemon_pid = 7,
                  .devices = {{.name = "mlx5_0",
                               .netdev = "eth2",
                               .link_up = true,
                               .mtu = 9000,
                               .numa_node = 1,
                               .node_cores = {4, 5, 6, 7}}},
                  .capabilities = 1 << CAP_NET_RAW,
                  .free_huge_bytes = 1 << 30,
                  .kernel = {6, 8},
                  .cores = {4, 5},
                  .pinned = true,
                  .isolated = {4, 5}};
};

TEST_F(Checks, Device) {
  ExpectHealthy();
  facts_.devices.push_back({.name = "mlx5_1", .fault = "InfiniBand", .fault_remedy = "mstconfig"});
  ExpectOnly("device", kWarning, "mstconfig");
  facts_.named = true;
  ExpectOnly("device", kFailure, "mstconfig");
  facts_.devices.clear();
  ExpectOnly("device", kWarning, "modprobe");
}

TEST_F(Checks, CapabilitiesDependOnTheDriver) {
  device().verbs = false;
  ExpectOnly("capabilities", kFailure, "=CAP_NET_ADMIN CAP_BPF CAP_PERFMON");
  facts_.capabilities |= 1 << CAP_NET_ADMIN | 1 << CAP_SYS_ADMIN;
  ExpectHealthy();
  device().verbs = true;
  facts_.capabilities = 0;
  ExpectOnly("capabilities", kFailure, "=CAP_NET_RAW");
  device().opens_queues = true;
  ExpectHealthy();
}

TEST_F(Checks, AGroupMustBeQueriedBeforeItsMembershipRunsOut) {
  JoinFacts& join = device().joins.emplace_back(JoinFacts{.joined_seconds_ago = 260});
  ExpectHealthy();
  join.joined_seconds_ago = 261;
  ExpectOnly("multicast", kWarning, "querier");
  join.queried_seconds_ago = 125;
  ExpectHealthy();
  join.reported = false;
  ExpectOnly("multicast", kWarning, "namespace");
}

TEST_F(Checks, ALapsedGroupShowsAmongThousands) {
  device().joins.resize(4000);
  device().joins.push_back({.joined_seconds_ago = 900, .queried_seconds_ago = 600});
  ExpectOnly("multicast", kWarning, "querier");
  EXPECT_LT(Examine(facts_).size(), 100);
}

TEST_F(Checks, LockedMemory) {
  facts_.lock_limit_bytes = kDefaultPoolBytes;
  ExpectHealthy();
  facts_.locked_bytes = 1;
  ExpectOnly("locked-memory", kWarning, "LimitMEMLOCK");
  facts_.lock_limit_bytes = 8 << 20;
  ExpectOnly("locked-memory", kFailure, "LimitMEMLOCK");
  facts_.capabilities |= 1 << CAP_IPC_LOCK;
  ExpectHealthy();
}

TEST_F(Checks, HugePages) {
  device().node_free_huge_bytes = 0;
  ExpectOnly("numa", kWarning, "node1/hugepages");
  facts_.free_huge_bytes = 0;
  ExpectOnly("huge-pages", kWarning, "node1/hugepages");
  device().numa_node.reset();
  ExpectOnly("huge-pages", kWarning, "sysctl vm.nr_hugepages");
}

TEST_F(Checks, APoolOnAnotherNodeIsNamed) {
  device().remote_flows = {"feed"};
  ExpectOnly("numa", kWarning, "node1/hugepages");
}

TEST_F(Checks, Link) {
  device().link_up = false;
  ExpectOnly("link", kWarning, "ip link set eth2 up");
}

TEST_F(Checks, Mtu) {
  facts_.kernel = {6, 1};
  facts_.capabilities = UINT64_MAX;
  ExpectHealthy();
  device().verbs = false;
  ExpectOnly("mtu", kFailure, "eth2 mtu 3818");
  device().mtu = 1280;
  ExpectOnly("mtu", kWarning, "eth2 mtu 1500");
}

TEST_F(Checks, Numa) {
  device().node_cores = ParseCores("0-3,8,10-11");
  ExpectOnly("numa", kWarning, "from 0-3,8,10-11");
}

TEST_F(Checks, Isolation) {
  facts_.isolated = {4};
  ExpectOnly("core-isolation", kWarning, "isolcpus=5 ");
  facts_.pinned = false;
  ExpectOnly("core-isolation", kWarning, "--cores 4");
  facts_.daemon_pid.reset();
  ExpectHealthy();
  facts_.isolated = ParseCores("");
  ExpectOnly("core-isolation", kWarning, "isolcpus");
}

}  // namespace
}  // namespace nicd::ctl
