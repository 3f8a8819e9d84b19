// A port's multicast memberships, counted over all the rules that want them.
//
// nicd reports them and answers queries itself. The kernel would not where the query fails reverse
// path filtering, goes up to a bridge, has a tag with no VLAN device, or is taken by a flow.
#pragma once

#include <array>

#include "daemon/drivers/host/kernel_groups.h"
#include "daemon/drivers/host/packet_socket.h"
#include "daemon/drivers/host/topology.h"
#include "daemon/flow/rule.h"
#include "daemon/util/event_loop.h"

namespace nicd {

struct JoinList {
  struct Join {
    Channel channel;
    uint16_t vlan;
    igmp::Version version;
    Nanos joined;
    std::optional<Nanos> queried;
  };

  std::string netdev;
  std::vector<Join> first;
  size_t total = 0;
};

class Multicast {
 public:
  static constexpr uint32_t kMaxGroupsPerRule = 4096;
  static constexpr uint32_t kMaxMemberships = 65536;

  // While `topology` has no port, memberships are counted but not reported.
  Multicast(EventLoop& loop, const Topology& topology) : loop_(loop), topology_(topology) {}

  // Catches up with the topology. With `afresh` it trusts nothing that the kernel held for it.
  void Follow(bool afresh);

  // All or nothing. Rules that join nothing are passed over.
  absl::Status Join(std::span<const Rule> rules);
  void Leave(std::span<const Rule> rules);

  // For a frame that may be a query.
  void Hear(std::span<const uint8_t> frame);

  bool empty() const { return vlans_.empty(); }
  bool has_tagged() const { return vlans_.size() > vlans_.count(0); }
  const absl::Status& trouble() const { return trouble_; }
  // Of rules that are joined.
  JoinList List(std::span<const Rule* const> rules, size_t most) const;

 private:
  struct Vlan {
    std::array<Responder, 2> responders;  // IPv4, then IPv6.
    KernelGroups kernel;
    std::optional<igmp::Bytes> queriers_tags;
  };

  uint32_t KernelDeviceOf(uint16_t vlan) const;
  absl::Status Listen();
  absl::Status Take(uint16_t vlan, const Channel& channel);
  void Release(uint16_t vlan, const Channel& channel);
  igmp::Reporter ReporterOn(uint16_t id, const Vlan& vlan, bool ipv6) const;
  void Report();
  void ReportAt(Nanos due);
  void StopListening();

  EventLoop& loop_;
  const Topology& topology_;
  Link uplink_;                     // As last followed.
  std::map<uint16_t, Vlan> vlans_;  // 0 is untagged.
  size_t memberships_ = 0;
  absl::Status trouble_;

  std::optional<PacketSocket> socket_;
  EventLoop::Handle watch_;
  Nanos due_ = kNever;
  EventLoop::Handle timer_;
};

}  // namespace nicd
