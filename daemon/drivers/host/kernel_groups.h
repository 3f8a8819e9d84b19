// Multicast memberships of one network device in the kernel, held by ordinary sockets. With them
// the device's filter lets the groups in, and the kernel reports a leave only when no program of
// this host is still a member.
#pragma once

#include <list>
#include <map>
#include <set>

#include "daemon/drivers/host/responder.h"
#include "shm/fd.h"

namespace nicd {

class KernelGroups {
 public:
  // With an index of 0 it holds nothing.
  explicit KernelGroups(uint32_t ifindex = 0) : ifindex_(ifindex) {}

  uint32_t ifindex() const { return ifindex_; }
  bool Holds(const Channel& channel) const { return memberships_.contains(channel); }

  absl::Status Join(const Channel& channel);
  void Leave(const Channel& channel);

 private:
  // By default the kernel lets a socket hold 20 IPv4 groups, and each group in one filter mode.
  struct Socket {
    shm::Fd fd;
    bool ipv6;
    bool full = false;
    std::set<Prefix> groups;
  };

  bool SetMembership(const Socket& socket, const Channel& channel, bool member) const;

  uint32_t ifindex_;
  std::list<Socket> sockets_;  // Those with room come first.
  std::map<Channel, std::list<Socket>::iterator> memberships_;
};

}  // namespace nicd
