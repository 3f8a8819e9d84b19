#include "tools/nicctl/doctor/checks.h"

#include <linux/capability.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace nicd::ctl {
namespace {

using absl::StrCat;
using enum Verdict;

constexpr uint64_t kEthernetMtu = 1500;
constexpr uint64_t kLargestUnscatteredMtu = 3818;
constexpr uint32_t kMaxCores = 8192;
constexpr uint64_t kMembershipSeconds = 260;  // With IGMP's and MLD's default intervals.
constexpr size_t kMostJoinsShown = 64;

struct Result {
  Verdict verdict;
  std::string detail;
  std::string remedy;
};

std::string CoresText(const Cores& cores) {
  std::vector<std::string> ranges;
  for (auto core = cores.begin(); core != cores.end();) {
    const uint32_t first = *core;
    uint32_t last = first;
    while (++core != cores.end() && *core == last + 1) ++last;
    ranges.push_back(first == last ? StrCat(first) : StrCat(first, "-", last));
  }
  return absl::StrJoin(ranges, ",");
}

Cores Without(Cores cores, const Cores& others) {
  for (const uint32_t core : others) cores.erase(core);
  return cores;
}

bool Has(const Facts& facts, int capability) { return (facts.capabilities >> capability & 1) != 0; }

std::string Netdev(const DeviceFacts& device) {
  return device.netdev.empty() ? "NETDEV" : device.netdev;
}

Result CheckDevice(const Facts& facts, const DeviceFacts& device) {
  if (!device.fault.empty()) {
    const bool another_works = std::ranges::any_of(
        facts.devices, [](const DeviceFacts& other) { return other.fault.empty(); });
    return {!facts.named && another_works ? kWarning : kFailure, device.fault, device.fault_remedy};
  }
  if (!device.verbs && facts.kernel < std::pair(5, 12)) {
    return {kFailure, "this kernel is too old for nicd's AF_XDP driver", "run Linux 5.12 or later"};
  }
  return {kOk, device.verbs ? StrCat("an RDMA port, on network device ",
                                     device.netdev.empty() ? "(none)" : device.netdev)
                            : "a network device, through AF_XDP"};
}

Result CheckRole(const DeviceFacts& device) {
  if (device.role == Role::kBond) {
    return {kOk, StrCat("the card has made one device of ", absl::StrJoin(device.members, " and "),
                        ", for the bond ", device.netdev, "; a flow gets the frames of both")};
  }
  if (device.role == Role::kUplink) {
    return {kOk,
            "the uplink of a card in switchdev mode; a flow gets only the frames that the "
            "eswitch does not forward elsewhere"};
  }
  if (device.role == Role::kRepresentor) {
    return {kWarning, "a representor in switchdev mode, which sees no frame from the cable",
            "leave out --port, and nicd takes the uplink"};
  }
  return {
      kWarning,
      "a virtual function, which gets only the frames for its own addresses, whatever a rule says",
      StrCat("for others, on the host: ip link set PF vf N trust on; and here: ip link set ",
             Netdev(device), " promisc on")};
}

Result CheckCapabilities(const Facts& facts, const DeviceFacts& device) {
  std::vector<std::string> missing;
  if (!Has(facts, CAP_NET_RAW)) missing.emplace_back("CAP_NET_RAW");
  if (!device.verbs) {
    if (!Has(facts, CAP_NET_ADMIN)) missing.emplace_back("CAP_NET_ADMIN");
    if (!Has(facts, CAP_SYS_ADMIN)) {  // It includes both.
      if (!Has(facts, CAP_BPF)) missing.emplace_back("CAP_BPF");
      if (!Has(facts, CAP_PERFMON)) missing.emplace_back("CAP_PERFMON");
    }
  }
  if (missing.empty() || device.opens_queues) {
    return {kOk, device.verbs ? "enough for raw packet queues" : "enough for AF_XDP"};
  }
  const std::string names = absl::StrJoin(missing, " ");
  return {kFailure, "lacks " + names,
          "run nicd as root, or from a unit with AmbientCapabilities=" + names};
}

Result CheckLink(const DeviceFacts& device) {
  if (device.link_up == true) return {kOk, "up"};
  const std::string state = device.link_up ? "down" : "unknown";
  return {kWarning, device.link_reason.empty() ? state : StrCat(state, ": ", device.link_reason),
          StrCat("ip link set ", Netdev(device), " up; then check the cable, and ethtool ",
                 Netdev(device))};
}

Result CheckMtu(const Facts& facts, const DeviceFacts& device) {
  const std::string set = StrCat("ip link set ", Netdev(device), " mtu ");
  if (!device.mtu) return {kWarning, "unknown", "run nicd in the port's network namespace"};
  if (!device.verbs && *device.mtu > kLargestUnscatteredMtu && facts.kernel < std::pair(6, 6)) {
    return {kFailure, StrCat(*device.mtu, " is too large for AF_XDP before Linux 6.6"),
            StrCat(set, kLargestUnscatteredMtu)};
  }
  if (*device.mtu < kEthernetMtu) {
    return {kWarning, StrCat(*device.mtu, ": ordinary full-size frames are dropped"),
            StrCat(set, kEthernetMtu)};
  }
  return {kOk,
          StrCat(*device.mtu,
                 *device.mtu == kEthernetMtu ? StrCat("; jumbo frames need ", set, 9000) : "")};
}

Result CheckNuma(const Facts& facts, const DeviceFacts& device) {
  if (!device.numa_node || device.node_cores.empty())
    return {kOk, "no core is nearer than another"};
  const std::string node = StrCat("node ", *device.numa_node);
  if (const Cores far = Without(facts.cores, device.node_cores); !far.empty()) {
    return {kWarning, StrCat("on ", node, ", but pollers may run on cores ", CoresText(far)),
            "choose nicd's --cores, and the readers' cores, from " + CoresText(device.node_cores)};
  }
  const std::string pages = StrCat("/sys/devices/system/node/node", *device.numa_node,
                                   "/hugepages/hugepages-2048kB/nr_hugepages");
  if (!device.remote_flows.empty()) {
    return {
        kWarning,
        StrCat("on ", node, ", but flow ", device.remote_flows.front(), " has memory elsewhere"),
        StrCat("raise ", pages, " by 32 for each 64 MiB of --buffer, and restart nicd")};
  }
  if (facts.free_huge_bytes >= kDefaultPoolBytes &&
      device.node_free_huge_bytes.value_or(kDefaultPoolBytes) < kDefaultPoolBytes) {
    return {kWarning, StrCat("on ", node, ", but the free huge pages are elsewhere"),
            "raise " + pages};
  }
  return {kOk, StrCat("on ", node, ", as are cores ", CoresText(facts.cores))};
}

Result CheckJoin(const JoinFacts& join) {
  const std::string detail =
      StrCat("flow ", join.flow, " joined ", join.what, "; last queried ",
             join.queried_seconds_ago ? StrCat(*join.queried_seconds_ago, " s ago")
                                      : StrCat("never, in ", join.joined_seconds_ago, " s"));
  if (!join.reported) return {kWarning, detail, "run nicd in the port's network namespace"};
  if (join.queried_seconds_ago.value_or(join.joined_seconds_ago) <= kMembershipSeconds)
    return {kOk, detail};
  return {kWarning, detail,
          "a snooping switch drops a group that is not queried; give this VLAN a querier, or the "
          "flow the right --vlan"};
}

// The worst come first.
std::vector<Result> CheckJoins(const DeviceFacts& device) {
  std::vector<Result> results(device.joins.size());
  std::ranges::transform(device.joins, results.begin(), CheckJoin);
  std::ranges::stable_sort(results, std::greater(), &Result::verdict);
  if (results.size() <= kMostJoinsShown) return results;
  results.resize(kMostJoinsShown + 1);
  results.back().detail = "and more, none worse than the last; nicctl list-flows FLOW shows them";
  return results;
}

Result CheckLockedMemory(const Facts& facts) {
  if (Has(facts, CAP_IPC_LOCK)) return {kOk, "unlimited, by CAP_IPC_LOCK"};
  if (!facts.lock_limit_bytes) return {kOk, "unlimited"};
  const uint64_t limit = *facts.lock_limit_bytes;
  const std::string detail = StrCat(BytesText(facts.locked_bytes), " locked of ", BytesText(limit));
  if (limit >= facts.locked_bytes + kDefaultPoolBytes) return {kOk, detail};
  const bool stops = limit < kDefaultPoolBytes && !facts.devices.empty() &&
                     std::ranges::none_of(facts.devices, &DeviceFacts::locks_pools);
  return {stops ? kFailure : kWarning,
          StrCat(detail, "; a default flow needs ", BytesText(kDefaultPoolBytes)),
          "give nicd CAP_IPC_LOCK, or LimitMEMLOCK=infinity in its unit, or ulimit -l unlimited"};
}

// vm.nr_hugepages would spread the pages over all nodes, and a pool wants its card's.
Result CheckHugePages(const Facts& facts) {
  const std::string detail = BytesText(facts.free_huge_bytes) + " free in 2 MiB pages";
  if (facts.free_huge_bytes >= kDefaultPoolBytes) return {kOk, detail};
  std::string setting = "sysctl vm.nr_hugepages";
  for (const DeviceFacts& device : facts.devices) {
    if (!device.numa_node) continue;
    setting = StrCat("/sys/devices/system/node/node", *device.numa_node,
                     "/hugepages/hugepages-2048kB/nr_hugepages (vm.nr_hugepages spreads them over "
                     "all nodes)");
  }
  return {kWarning, detail + "; the next default flow gets small pages, which are slower",
          "before adding flows, add 32 for each 64 MiB of --buffer to " + setting};
}

Result CheckIsolation(const Facts& facts) {
  if (facts.daemon_pid && !facts.pinned) {
    return {kWarning, "nicd's poller is not pinned, so it sleeps and shares its core",
            "for high rates, start nicd with --cores " + (facts.isolated.empty()
                                                              ? "LIST, and boot with isolcpus=LIST"
                                                              : CoresText(facts.isolated))};
  }
  if (!facts.daemon_pid) {
    if (!facts.isolated.empty())
      return {kOk, "isolated, for nicd's --cores: " + CoresText(facts.isolated)};
    return {
        kWarning, "no core is isolated",
        "for high rates, boot with isolcpus=LIST nohz_full=LIST, and start nicd with --cores LIST"};
  }
  const std::string shared = CoresText(Without(facts.cores, facts.isolated));
  if (shared.empty()) return {kOk, "pollers have isolated cores " + CoresText(facts.cores)};
  return {kWarning, "other tasks can run on pollers' cores " + shared,
          StrCat("boot with isolcpus=", shared, " nohz_full=", shared)};
}

}  // namespace

std::vector<Finding> Examine(const Facts& facts) {
  std::vector<Finding> findings;
  const auto add = [&findings](const char* check, const std::string& device, const Result& result) {
    findings.push_back({check, device, result.verdict, result.detail, result.remedy});
  };
  if (facts.devices.empty()) {
    add("device", "",
        {kWarning, "no RDMA device",
         "for a ConnectX, modprobe mlx5_ib; for another card, run nicctl doctor NETDEV"});
    Result capabilities = CheckCapabilities(facts, {});
    capabilities.verdict = std::min(capabilities.verdict, kWarning);  // A capture file needs none.
    add("capabilities", "", capabilities);
  }
  for (const DeviceFacts& device : facts.devices) {
    add("device", device.name, CheckDevice(facts, device));
    if (!device.fault.empty()) continue;
    if (device.role != Role::kPlain) add("function", device.name, CheckRole(device));
    add("capabilities", device.name, CheckCapabilities(facts, device));
    add("link", device.name, CheckLink(device));
    add("mtu", device.name, CheckMtu(facts, device));
    add("numa", device.name, CheckNuma(facts, device));
    for (const Result& join : CheckJoins(device)) add("multicast", device.name, join);
    for (const std::string& warning : device.cut_offs) {
      const size_t remedy = warning.rfind("; ");
      add("host", device.name, {kWarning, warning.substr(0, remedy), warning.substr(remedy + 2)});
    }
  }
  add("locked-memory", "", CheckLockedMemory(facts));
  add("huge-pages", "", CheckHugePages(facts));
  add("core-isolation", "", CheckIsolation(facts));
  return findings;
}

Cores ParseCores(const std::string& list) {
  Cores cores;
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    const std::pair<std::string, std::string> ends = absl::StrSplit(range, '-');
    uint32_t first = 0, last = 0;
    if (!absl::SimpleAtoi(ends.first, &first)) continue;
    if (!absl::SimpleAtoi(ends.second, &last)) last = first;
    for (uint32_t core = first; core <= std::min(last, kMaxCores); ++core) cores.insert(core);
  }
  return cores;
}

}  // namespace nicd::ctl
