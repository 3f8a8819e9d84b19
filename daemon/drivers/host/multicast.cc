#include "daemon/drivers/host/multicast.h"

#include <linux/if_ether.h>

#include <algorithm>

namespace nicd {
namespace {

std::vector<Channel> ChannelsOf(const Rule& rule) {
  const Match& match = rule.match;
  if (!rule.join || !match.dst) return {};
  // A whole network of sources cannot be listed, so it joins for any source and the rule filters.
  const bool one_source = match.src && match.src->host_bits() == 0;
  std::vector<Channel> channels;
  for (uint32_t i = 0; i < 1U << match.dst->host_bits(); ++i) {
    channels.push_back({match.dst->Host(i), one_source ? match.src : std::nullopt});
  }
  return channels;
}

uint16_t VlanOf(const Rule& rule) { return rule.match.vlan.value_or(0); }

}  // namespace

uint32_t Multicast::KernelDeviceOf(uint16_t vlan) const {
  if (vlan == 0) return topology_.uplink.index;
  const auto device = topology_.vlans.find(vlan);
  return device != topology_.vlans.end() && device->second.up ? device->second.index : 0;
}

absl::Status Multicast::Listen() {
  if (socket_ || !topology_.has_port()) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(PacketSocket socket,
                        PacketSocket::Open(topology_.uplink.index, igmp::QueryFilter()));
  NICD_ASSIGN_OR_RETURN(watch_, loop_.Watch(socket.fd(), [this] {
    if (socket_) socket_->Receive([this](std::span<const uint8_t> frame) { Hear(frame); });
  }));
  socket_ = std::move(socket);
  return absl::OkStatus();
}

void Multicast::StopListening() {
  watch_ = {};
  socket_.reset();
  trouble_ = absl::OkStatus();
}

void Multicast::Follow(bool afresh) {
  const Link before = std::exchange(uplink_, topology_.uplink);
  if (empty()) return;
  const bool moved = afresh || uplink_.index != before.index;
  if (moved) StopListening();
  // A switch forgets a port's groups when its link goes down.
  const bool forgotten =
      moved || !socket_ ||
      (uplink_.up && (!before.up || uplink_.carrier_losses != before.carrier_losses));
  trouble_ = Listen();
  for (auto& [id, vlan] : vlans_) {
    for (Responder& responder : vlan.responders) {
      if (forgotten && socket_) responder.ReportAll();
    }
    if (!afresh && vlan.kernel.ifindex() == KernelDeviceOf(id)) continue;
    vlan.kernel = KernelGroups(KernelDeviceOf(id));
    for (Responder& responder : vlan.responders) {
      // The device that was left may have reported that.
      responder.ReportAll();
      for (const auto& [address, group] : responder.groups()) {
        for (const auto& [source, membership] : group.sources)
          trouble_.Update(vlan.kernel.Join({address, source}));
      }
    }
  }
  Report();
}

absl::Status Multicast::Take(uint16_t id, const Channel& channel) {
  const auto [at, fresh] = vlans_.try_emplace(id);
  Vlan& vlan = at->second;
  if (fresh) vlan.kernel = KernelGroups(KernelDeviceOf(id));
  if (!vlan.responders[channel.group.ipv6].Join(channel, Now())) return absl::OkStatus();
  if (++memberships_ > kMaxMemberships)
    return Exhausted("an interface can join ", kMaxMemberships, " groups; add --no-join");
  if (topology_.has_port() && !socket_ && vlan.kernel.ifindex() == 0) {
    const std::string& port = topology_.uplink.name;
    const std::string device = absl::StrCat(port.substr(0, 10), ".", id);
    return Refused("cannot join on VLAN ", id, ": ", trouble_.message(),
                   "; mend that, or run ip link add link ", port, " name ", device,
                   " type vlan id ", id, " && ip link set ", device, " up");
  }
  return vlan.kernel.Join(channel);
}

void Multicast::Release(uint16_t id, const Channel& channel) {
  Vlan& vlan = vlans_.at(id);
  if (!vlan.responders[channel.group.ipv6].Leave(channel, /*report=*/!vlan.kernel.Holds(channel)))
    return;
  --memberships_;
  vlan.kernel.Leave(channel);
}

absl::Status Multicast::Join(std::span<const Rule> rules) {
  if (std::ranges::none_of(rules, &Rule::join)) return absl::OkStatus();
  for (const Rule& rule : rules) {
    const std::optional<Prefix>& groups = rule.match.dst;
    if (rule.join && groups &&
        uint64_t{1} << std::min(groups->host_bits(), 32U) > kMaxGroupsPerRule) {
      return Invalid(ToString(*groups), " has more than the ", kMaxGroupsPerRule,
                     " groups that one rule can join; narrow it, or add --no-join");
    }
  }
  if (!socket_) trouble_ = Listen();
  absl::Status status;
  std::vector<std::pair<uint16_t, Channel>> taken;
  for (const Rule& rule : rules) {
    for (const Channel& channel : status.ok() ? ChannelsOf(rule) : std::vector<Channel>()) {
      taken.emplace_back(VlanOf(rule), channel);
      if (!(status = Take(VlanOf(rule), channel)).ok()) break;
    }
  }
  for (size_t i = 0; !status.ok() && i < taken.size(); ++i)
    Release(taken[i].first, taken[i].second);
  Report();
  return status;
}

void Multicast::Leave(std::span<const Rule> rules) {
  if (std::ranges::none_of(rules, &Rule::join)) return;
  for (const Rule& rule : rules) {
    for (const Channel& channel : ChannelsOf(rule)) Release(VlanOf(rule), channel);
  }
  Report();
}

void Multicast::Hear(std::span<const uint8_t> frame) {
  std::optional<igmp::Query> query = igmp::ParseQuery(frame);
  const auto vlan = query ? vlans_.find(query->vlan) : vlans_.end();
  if (!query || vlan == vlans_.end()) return;
  const Nanos now = Now();
  Responder& responder = vlan->second.responders[query->ipv6];
  responder.Hear(*query, now);
  vlan->second.queriers_tags = std::move(query->tags);
  ReportAt(responder.NextDue(now));
}

// Only the querier knows whether the VLAN's tag is 802.1Q or 802.1ad, and what lies under it.
igmp::Reporter Multicast::ReporterOn(uint16_t id, const Vlan& vlan, bool ipv6) const {
  igmp::Reporter reporter = {.mac = topology_.uplink.mac};
  if (id != 0) {
    const auto device = topology_.vlans.find(id);
    const uint16_t type = device != topology_.vlans.end() ? device->second.vlan_type : ETH_P_8021Q;
    reporter.tags = vlan.queriers_tags.value_or(
        igmp::Bytes{static_cast<uint8_t>(type >> 8), static_cast<uint8_t>(type),
                    static_cast<uint8_t>(id >> 8), static_cast<uint8_t>(id)});
  }
  const auto address = std::ranges::find_if(topology_.addresses, [&](const Topology::Address& one) {
    return one.vlan == id && (ipv6 ? IsLinkLocalIpv6(one.ip) : !one.ip.ipv6);
  });
  if (address != topology_.addresses.end()) reporter.address = address->ip;
  return reporter;
}

void Multicast::Report() {
  const Nanos now = Now();
  due_ = kNever;
  timer_ = {};
  for (auto at = vlans_.begin(); at != vlans_.end();) {
    auto& [id, vlan] = *at;
    bool has_groups = false;
    for (const bool ipv6 : {false, true}) {
      Responder& responder = vlan.responders[ipv6];
      const std::vector<igmp::Record> records = responder.TakeDue(now);
      if (socket_ && !records.empty()) {
        for (const igmp::Bytes& frame :
             igmp::BuildReports(records, responder.version(), ReporterOn(id, vlan, ipv6)))
          socket_->Send(frame);
      }
      has_groups |= !responder.groups().empty();
      ReportAt(responder.NextDue(now));
    }
    at = has_groups ? std::next(at) : vlans_.erase(at);
  }
  if (empty()) StopListening();
}

void Multicast::ReportAt(Nanos due) {
  if (due >= due_) return;
  due_ = due;
  timer_ = loop_.After(due - Now(), [this] { Report(); });
}

JoinList Multicast::List(std::span<const Rule* const> rules, size_t most) const {
  // Rules that differ only in their ports have the same channels.
  std::set<std::tuple<uint16_t, std::optional<Prefix>, std::optional<Prefix>>> seen;
  std::set<std::pair<uint16_t, Channel>> channels;
  for (const Rule* rule : rules) {
    if (!rule->join || !seen.emplace(VlanOf(*rule), rule->match.dst, rule->match.src).second)
      continue;
    for (const Channel& channel : ChannelsOf(*rule)) channels.emplace(VlanOf(*rule), channel);
  }
  JoinList list = {.netdev = topology_.uplink.name, .total = channels.size()};
  for (const auto& [id, channel] : channels) {
    if (list.first.size() == most) break;
    const Responder& responder = vlans_.at(id).responders[channel.group.ipv6];
    const Responder::Group& group = responder.groups().at(channel.group);
    const Responder::Membership& membership = group.sources.at(channel.source);
    list.first.push_back({channel, id, responder.version(), membership.joined,
                          responder.LastQueried(group, membership)});
  }
  return list;
}

}  // namespace nicd
