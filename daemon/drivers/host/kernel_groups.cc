#include "daemon/drivers/host/kernel_groups.h"

#include <netinet/in.h>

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

bool KernelGroups::SetMembership(const Socket& socket, const Channel& channel, bool member) const {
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

absl::Status KernelGroups::Join(const Channel& channel) {
  if (ifindex_ == 0) return absl::OkStatus();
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
      memberships_[channel] = at;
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

void KernelGroups::Leave(const Channel& channel) {
  const auto held = memberships_.extract(channel);
  if (!held) return;
  const auto socket = held.mapped();
  SetMembership(*socket, channel, false);
  socket->groups.erase(channel.group);
  socket->full = false;
  sockets_.splice(sockets_.begin(), sockets_, socket);
  if (socket->groups.empty()) sockets_.erase(socket);
}

}  // namespace nicd
