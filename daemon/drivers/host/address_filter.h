// Holds a network device's MAC and VLAN filters open for the frames that rules match. The kernel
// closes them again when nicd goes, however it ends.
#pragma once

#include <map>
#include <set>

#include "daemon/drivers/host/packet_socket.h"
#include "daemon/drivers/host/topology.h"
#include "daemon/flow/rule.h"

namespace nicd {

class AddressFilter {
 public:
  explicit AddressFilter(const Topology& topology) : topology_(topology) {}

  // `change` is +1 or -1. Nothing happens until Apply.
  void Count(const Rule& rule, int change);
  void CountPromiscuous(int change);
  bool empty() const { return needs_.empty() && vlans_.empty(); }

  // With `afresh` it trusts nothing that the kernel held for it.
  absl::Status Apply(bool afresh = false);

 private:
  using Opening = std::pair<uint16_t, Mac>;  // As for PacketSocket::SetMembership.

  std::set<Opening> Wanted() const;

  const Topology& topology_;
  std::map<Opening, int> needs_;
  std::map<uint16_t, int> vlans_;

  uint32_t ifindex_ = 0;
  std::optional<PacketSocket> socket_;
  std::set<Opening> held_;
};

}  // namespace nicd
