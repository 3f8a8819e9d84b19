#include "client/udp/wire/message.h"

#include <linux/net_tstamp.h>

#include <utility>

namespace nicd::udp {
namespace {

using enum Presentation::Control;

struct Option {
  int level;
  int name;
  Presentation::Control control;
  int bit = -1;
};
constexpr Option kOptions[] = {
    {SOL_SOCKET, SO_TIMESTAMP, kTimeval},
    {SOL_SOCKET, SO_TIMESTAMPNS, kTimespec},
    {SOL_SOCKET, SO_TIMESTAMPING, kSoftwareStamp, SOF_TIMESTAMPING_SOFTWARE},
    {SOL_SOCKET, SO_TIMESTAMPING, kHardwareStamp, SOF_TIMESTAMPING_RAW_HARDWARE},
    {SOL_SOCKET, SO_RXQ_OVFL, kDrops},
    {IPPROTO_IP, IP_PKTINFO, kIpv4Info},
    {IPPROTO_IP, IP_RECVTTL, kTtl},
    {IPPROTO_IP, IP_RECVTOS, kTos},
    {IPPROTO_IP, IP_RECVORIGDSTADDR, kIpv4Destination},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO, kIpv6Info},
    {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, kHopLimit},
    {IPPROTO_IPV6, IPV6_RECVTCLASS, kTrafficClass},
    {IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, kIpv6Destination},
};

sockaddr_in Ipv4Name(const Endpoint& endpoint) {
  return {AF_INET, htons(endpoint.port), endpoint.address.ipv4()};
}

sockaddr_in6 Ipv6Name(const Endpoint& endpoint, uint32_t ifindex) {
  sockaddr_in6 name = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
  const std::array<uint8_t, 16>& bytes = endpoint.address.bytes;
  memcpy(&name.sin6_addr, bytes.data(), bytes.size());
  const bool has_scope =
      endpoint.address.is_link_local() || (bytes[0] == 0xff && (bytes[1] & 0xf) <= 2);
  name.sin6_scope_id = has_scope ? ifindex : 0;
  return name;
}

template <typename Name>
void SetName(const Name& name, msghdr& message) {
  message.msg_namelen >= sizeof name ? memcpy(message.msg_name, &name, sizeof name)
                                     : memcpy(message.msg_name, &name, message.msg_namelen);
  message.msg_namelen = sizeof name;
}

// As put_cmsg in Linux's net/core/scm.c, which writes as much as fits.
class Controls {
 public:
  Controls(msghdr& message, size_t room)
      : message_(message), room_(message.msg_control != nullptr ? room : 0) {}

  template <typename Value>
  void Put(int level, int type, const Value& value) {
    const size_t left = room_ - message_.msg_controllen;
    if (left < CMSG_LEN(sizeof value)) message_.msg_flags |= MSG_CTRUNC;
    if (left < sizeof(cmsghdr)) return;
    const cmsghdr header = {std::min(left, CMSG_LEN(sizeof value)), level, type};
    char* const at = static_cast<char*>(message_.msg_control) + message_.msg_controllen;
    memcpy(at, &header, sizeof header);
    memcpy(at + sizeof header, &value, header.cmsg_len - sizeof header);
    message_.msg_controllen += std::min(left, CMSG_SPACE(sizeof value));
  }

 private:
  msghdr& message_;
  const size_t room_;
};

// In the kernel's order, which matters when they do not all fit.
[[gnu::noinline]] void PutControls(const Envelope& envelope, uint32_t wanted, Controls controls) {
  const auto put = [&](uint32_t control, int level, int type, const auto& value) {
    if ((wanted & control) != 0) controls.Put(level, type, value);
  };
  const timespec time = preload::ToTimespec(envelope.time);
  put(kTimeval, SOL_SOCKET, SCM_TIMESTAMP, timeval{time.tv_sec, time.tv_nsec / 1000});
  put(kTimespec, SOL_SOCKET, SCM_TIMESTAMPNS, time);
  if (!envelope.has_hardware_time) wanted &= ~kHardwareStamp;
  put(kSoftwareStamp | kHardwareStamp, SOL_SOCKET, SCM_TIMESTAMPING,
      std::array{(wanted & kSoftwareStamp) != 0 ? time : timespec(), timespec(),
                 (wanted & kHardwareStamp) != 0 ? time : timespec()});
  if (envelope.drops != 0) put(kDrops, SOL_SOCKET, SO_RXQ_OVFL, envelope.drops);

  const Endpoint& to = envelope.destination;
  put(kIpv6Info, IPPROTO_IPV6, IPV6_PKTINFO,
      in6_pktinfo{Ipv6Name(to, 0).sin6_addr, envelope.ifindex});
  if (to.address.is_ipv4()) {
    put(kIpv4Info, IPPROTO_IP, IP_PKTINFO,
        in_pktinfo{static_cast<int>(envelope.ifindex), envelope.local, to.address.ipv4()});
    put(kTtl, IPPROTO_IP, IP_TTL, int{envelope.hop_limit});
    put(kTos, IPPROTO_IP, IP_TOS, envelope.traffic_class);
    put(kIpv4Destination, IPPROTO_IP, IP_ORIGDSTADDR, Ipv4Name(to));
  } else {
    put(kHopLimit, IPPROTO_IPV6, IPV6_HOPLIMIT, int{envelope.hop_limit});
    put(kTrafficClass, IPPROTO_IPV6, IPV6_TCLASS, int{envelope.traffic_class});
    put(kIpv6Destination, IPPROTO_IPV6, IPV6_ORIGDSTADDR, Ipv6Name(to, envelope.ifindex));
  }
}

}  // namespace

int OptionOf(int fd, int level, int option) {
  int value = 0;
  socklen_t bytes = sizeof value;
  return getsockopt(fd, level, option, &value, &bytes) == 0 ? value : 0;
}

Presentation Presentation::Of(int fd) {
  Presentation presentation = {.ipv6 = OptionOf(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET6};
  for (const Option& option : kOptions) {
    if ((OptionOf(fd, option.level, option.name) & option.bit) != 0)
      presentation.controls |= option.control;
  }
  return presentation;
}

bool Presentation::DependsOn(int level, int name) {
  return std::ranges::any_of(
      kOptions, [&](const Option& option) { return option.level == level && option.name == name; });
}

size_t Present(const Envelope& envelope, const uint8_t* payload, Presentation presentation,
               int flags, msghdr& message) {
  size_t copied = 0;
  for (size_t i = 0; i < message.msg_iovlen && copied < envelope.length; ++i) {
    const size_t bytes = std::min(message.msg_iov[i].iov_len, envelope.length - copied);
    if (bytes != 0) memcpy(message.msg_iov[i].iov_base, payload + copied, bytes);
    copied += bytes;
  }
  message.msg_flags = (copied < envelope.length ? MSG_TRUNC : 0) | (flags & MSG_CMSG_CLOEXEC);
  if (message.msg_name != nullptr)
    presentation.ipv6 ? SetName(Ipv6Name(envelope.source, envelope.ifindex), message)
                      : SetName(Ipv4Name(envelope.source), message);
  const size_t room = std::exchange(message.msg_controllen, 0);
  if (presentation.controls != 0) PutControls(envelope, presentation.controls, {message, room});
  return (flags & MSG_TRUNC) != 0 ? envelope.length : copied;
}

uint32_t AddDrops(msghdr& message, size_t room, uint32_t ours) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    uint32_t theirs = 0;
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SO_RXQ_OVFL ||
        part->cmsg_len != CMSG_LEN(sizeof theirs))
      continue;
    memcpy(&theirs, CMSG_DATA(part), sizeof theirs);
    ours += theirs;
    memcpy(CMSG_DATA(part), &ours, sizeof ours);
    return theirs;
  }
  if (ours != 0) Controls(message, room).Put(SOL_SOCKET, SO_RXQ_OVFL, ours);
  return 0;
}

}  // namespace nicd::udp
