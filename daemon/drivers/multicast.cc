#include "daemon/drivers/multicast.h"

#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace nicd {
namespace {

sockaddr_storage SocketAddress(const Prefix& host) {
  sockaddr_in6 v6 = {.sin6_family = AF_INET6};
  sockaddr_in v4 = {.sin_family = AF_INET};
  std::memcpy(&v6.sin6_addr, host.bytes.data(), sizeof v6.sin6_addr);
  std::memcpy(&v4.sin_addr, host.bytes.data(), sizeof v4.sin_addr);
  sockaddr_storage storage = {};
  host.ipv6 ? std::memcpy(&storage, &v6, sizeof v6) : std::memcpy(&storage, &v4, sizeof v4);
  return storage;
}

}  // namespace

std::vector<Multicast::Channel> Multicast::ChannelsOf(const Rule& rule) {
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

bool Multicast::SetMembership(const Socket& socket, const Channel& channel, bool member) const {
  const int level = socket.ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
  if (member && channel.source) {
    const group_source_req request = {ifindex_, SocketAddress(channel.group),
                                      SocketAddress(*channel.source)};
    return setsockopt(socket.fd.get(), level, MCAST_JOIN_SOURCE_GROUP, &request, sizeof request) ==
           0;
  }
  const group_req request = {ifindex_, SocketAddress(channel.group)};
  return setsockopt(socket.fd.get(), level, member ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, &request,
                    sizeof request) == 0;
}

absl::Status Multicast::Announce(const Channel& channel, Membership& membership) {
  if (!bound()) return absl::OkStatus();
  const bool ipv6 = channel.group.ipv6;
  for (;;) {
    auto at = sockets_.begin();
    while (at != sockets_.end() && !at->full &&
           (at->ipv6 != ipv6 || at->groups.contains(channel.group)))
      ++at;
    if (at == sockets_.end() || at->full) {
      shm::Fd fd(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
      if (!fd) return SystemError("opening a socket for multicast groups");
      at = sockets_.insert(sockets_.begin(), {std::move(fd), ipv6});
    }
    if (SetMembership(*at, channel, true)) {
      at->groups.insert(channel.group);
      membership.socket = at;
      return absl::OkStatus();
    }
    const int error = errno;
    if (at->groups.empty() || (error != ENOBUFS && error != ENOMEM)) {
      if (at->groups.empty()) sockets_.erase(at);
      return SystemError(
          absl::StrCat("joining ", ToString(channel.group), " (--no-join does without)"), error);
    }
    SetMembership(*at, channel, false);  // The group may have been joined before its source failed.
    at->full = true;
    sockets_.splice(sockets_.end(), sockets_, at);
  }
}

void Multicast::Release(const Channel& channel) {
  const auto found = memberships_.find(channel);
  if (--found->second.users > 0) return;
  if (const auto held_by = found->second.socket) {
    const auto socket = *held_by;
    SetMembership(*socket, channel, false);
    socket->groups.erase(channel.group);
    socket->full = false;
    sockets_.splice(sockets_.begin(), sockets_, socket);
    if (socket->groups.empty()) sockets_.erase(socket);
  }
  memberships_.erase(found);
}

absl::Status Multicast::Bind(const std::string& netdev) {
  ifindex_ = if_nametoindex(netdev.c_str());
  for (auto& [channel, membership] : memberships_) membership.socket.reset();
  sockets_.clear();
  absl::Status status;
  for (auto& [channel, membership] : memberships_) status.Update(Announce(channel, membership));
  return status;
}

absl::Status Multicast::Join(std::span<const Rule> rules) {
  for (const Rule& rule : rules) {
    const std::optional<Prefix>& groups = rule.match.dst;
    if (rule.join && groups &&
        uint64_t{1} << std::min(groups->host_bits(), 32U) > kMaxGroupsPerRule) {
      return Invalid(ToString(*groups), " has more than the ", kMaxGroupsPerRule,
                     " groups that one rule can join; narrow it, or add --no-join");
    }
  }
  std::vector<Channel> taken;
  for (const Rule& rule : rules) {
    for (const Channel& channel : ChannelsOf(rule)) {
      Membership& membership = memberships_[channel];
      taken.push_back(channel);
      if (membership.users++ > 0) continue;
      absl::Status status =
          memberships_.size() > kMaxMemberships
              ? Exhausted("an interface can join ", kMaxMemberships, " groups; add --no-join")
              : Announce(channel, membership);
      if (!status.ok()) {
        for (const Channel& undone : taken) Release(undone);
        return status;
      }
    }
  }
  return absl::OkStatus();
}

void Multicast::Leave(const Rule& rule) {
  for (const Channel& channel : ChannelsOf(rule)) Release(channel);
}

}  // namespace nicd
