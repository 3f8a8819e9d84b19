// IGMP and MLD memberships. A rule on a card sends no join, so ordinary sockets hold them, and the
// kernel answers the routers' queries.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/flow/rule.h"
#include "shm/fd.h"

namespace nicd {

// The memberships of one network device, counted over all the rules that want them.
class Multicast {
 public:
  static constexpr uint32_t kMaxGroupsPerRule = 4096;
  static constexpr uint32_t kMaxMemberships = 65536;

  // Joins afresh on `netdev`, which is how memberships follow a device that has come back. While
  // no such device exists they are counted but not announced.
  absl::Status Bind(const std::string& netdev);
  bool bound() const { return ifindex_ != 0; }

  // All or nothing. Rules that join nothing are passed over.
  absl::Status Join(std::span<const Rule> rules);
  void Leave(const Rule& rule);

 private:
  struct Channel {
    Prefix group;
    std::optional<Prefix> source;
    auto operator<=>(const Channel&) const = default;
  };
  // By default the kernel lets a socket hold 20 IPv4 groups, and each group in one filter mode.
  struct Socket {
    shm::Fd fd;
    bool ipv6;
    bool full = false;
    std::set<Prefix> groups;
  };
  struct Membership {
    uint32_t users = 0;
    std::optional<std::list<Socket>::iterator> socket;
  };

  static std::vector<Channel> ChannelsOf(const Rule& rule);
  absl::Status Announce(const Channel& channel, Membership& membership);
  bool SetMembership(const Socket& socket, const Channel& channel, bool member) const;
  void Release(const Channel& channel);

  uint32_t ifindex_ = 0;
  std::list<Socket> sockets_;  // Those with room come first.
  std::map<Channel, Membership> memberships_;
};

}  // namespace nicd
