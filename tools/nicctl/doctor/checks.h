// Judging facts about a machine. Nothing here reads the machine.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/verbs/devices.h"

namespace nicd::ctl {

inline constexpr uint64_t kDefaultPoolBytes = 64 << 20;

using Role = verbs::Port::Role;
using Cores = std::set<uint32_t>;

struct JoinFacts {
  std::string flow;
  std::string what;  // "239.1.2.3 on VLAN 100, by IGMPv3 on eth0".
  bool reported = true;
  uint64_t joined_seconds_ago = 0;
  std::optional<uint64_t> queried_seconds_ago;
};

struct DeviceFacts {
  std::string name, netdev;
  bool verbs = true;  // Or else AF_XDP.
  Role role = Role::kPlain;
  std::vector<std::string> members;  // Of a bond.
  std::string fault, fault_remedy;   // Why nicd could not use it.
  // It was seen to work, whatever the capabilities and limits suggest.
  bool opens_queues = false, locks_pools = false;
  std::optional<bool> link_up;
  std::string link_reason;
  std::optional<uint64_t> mtu, numa_node;
  Cores node_cores;
  std::optional<uint64_t> node_free_huge_bytes;
  std::vector<std::string> remote_flows;  // Those with memory on another node.
  std::vector<JoinFacts> joins;
  std::vector<std::string> cut_offs;  // nicd's warnings of flows that take the host's own traffic.
};

// Of the running daemon, or else of the caller, as a daemon that it started would inherit them.
struct Facts {
  std::optional<int> daemon_pid;
  std::vector<DeviceFacts> devices;
  bool named = false;  // The user or the daemon chose these devices, so each has to work.
  uint64_t capabilities = 0;
  std::optional<uint64_t> lock_limit_bytes;  // The hard limit. Absent: unlimited.
  uint64_t locked_bytes = 0;
  uint64_t free_huge_bytes = 0;
  std::pair<int, int> kernel;
  Cores cores;  // Where pollers may run.
  bool pinned = false;
  Cores isolated;
};

enum class Verdict { kOk, kWarning, kFailure };

struct Finding {
  std::string check;
  std::string device;  // Empty when it is about the machine.
  Verdict verdict = Verdict::kOk;
  std::string detail;
  std::string remedy;  // Empty exactly when the verdict is kOk.
};

// kFailure means that nicd could not receive; what only slows it, or may pass, is a warning.
std::vector<Finding> Examine(const Facts& facts);

// The kernel's notation, as in "0-3,8".
Cores ParseCores(const std::string& list);

}  // namespace nicd::ctl
