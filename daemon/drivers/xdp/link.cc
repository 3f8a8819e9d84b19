#include "daemon/drivers/xdp/link.h"

// clang-format off
#include <sys/socket.h>
#include <net/if_arp.h>
#include <linux/if.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
// clang-format on

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/strings/str_join.h"
#include "daemon/util/netlink.h"

namespace nicd::xdp {
namespace {

using Bytes = std::span<const uint8_t>;

template <typename T>
T Read(Bytes bytes) {
  T value = {};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

std::string Text(Bytes bytes) { return {bytes.begin(), std::ranges::find(bytes, 0)}; }

Bytes After(Bytes bytes, size_t length) {
  return bytes.subspan(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
}

// The payload of an attribute; empty if it is absent.
Bytes Attribute(Bytes attributes, uint16_t type) {
  while (attributes.size() >= sizeof(rtattr)) {
    const auto header = Read<rtattr>(attributes);
    if (header.rta_len < sizeof header || header.rta_len > attributes.size()) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return After(attributes.first(header.rta_len), sizeof header);
    }
    attributes = After(attributes, header.rta_len);
  }
  return attributes.first(0);
}

Link ParseLink(Bytes message) {
  const auto info = Read<ifinfomsg>(message);
  const auto field = [&](uint16_t type) { return Attribute(After(message, sizeof info), type); };
  const auto hex = [](std::string* out, uint8_t byte) {
    absl::StrAppend(out, absl::Hex(byte, absl::kZeroPad2));
  };
  return {.name = Text(field(IFLA_IFNAME)),
          .kind = Text(Attribute(field(IFLA_LINKINFO), IFLA_INFO_KIND)),
          .mac = absl::StrJoin(field(IFLA_ADDRESS), ":", hex),
          .index = static_cast<uint32_t>(info.ifi_index),
          .parent = field(IFLA_LINK_NETNSID).empty() ? Read<uint32_t>(field(IFLA_LINK)) : 0,
          .master = Read<uint32_t>(field(IFLA_MASTER)),
          .mtu = Read<uint32_t>(field(IFLA_MTU)),
          .carrier_losses = Read<uint32_t>(field(IFLA_CARRIER_DOWN_COUNT)),
          .missed = Read<rtnl_link_stats64>(field(IFLA_STATS64)).rx_missed_errors,
          .dropped = Read<rtnl_link_stats64>(field(IFLA_STATS64)).rx_dropped,
          .ethernet = info.ifi_type == ARPHRD_ETHER || info.ifi_type == ARPHRD_LOOPBACK,
          .up = (info.ifi_flags & IFF_LOWER_UP) != 0};
}

// Asks for one device, or with no name for all.
absl::StatusOr<std::vector<Link>> Ask(const std::string& name) {
  struct {
    nlmsghdr header;
    ifinfomsg info;
    rtattr attribute;
    char name[IFNAMSIZ];
  } request = {};
  const bool all = name.empty();
  request.header.nlmsg_len = all ? NLMSG_LENGTH(sizeof request.info) : sizeof request;
  request.header.nlmsg_type = RTM_GETLINK;
  request.header.nlmsg_flags = NLM_F_REQUEST | (all ? NLM_F_DUMP : 0);
  request.attribute = {.rta_len = RTA_LENGTH(IFNAMSIZ), .rta_type = IFLA_IFNAME};
  name.copy(request.name, IFNAMSIZ - 1);

  constexpr char kWhat[] = "asking the kernel about network devices";
  const shm::Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!fd || send(fd.get(), &request, request.header.nlmsg_len, 0) < 0) return SystemError(kWhat);
  std::vector<Link> links;
  std::vector<uint8_t> buffer(64 << 10);
  do {
    const ssize_t received = recv(fd.get(), buffer.data(), buffer.size(), 0);
    if (received < 0) return SystemError(kWhat);
    for (Bytes rest(buffer.data(), received); !rest.empty();) {
      const auto header = Read<nlmsghdr>(rest);
      if (header.nlmsg_len < sizeof header || header.nlmsg_len > rest.size()) {
        return SystemError(kWhat, EBADMSG);
      }
      const Bytes message = After(rest.first(header.nlmsg_len), sizeof header);
      if (header.nlmsg_type == NLMSG_DONE) return links;
      if (header.nlmsg_type == NLMSG_ERROR) {
        if (const int error = -Read<int>(message); error != ENODEV)
          return SystemError(kWhat, error);
        return links;
      }
      links.push_back(ParseLink(message));
      rest = After(rest, header.nlmsg_len);
    }
  } while (all);
  return links;
}

}  // namespace

absl::StatusOr<std::vector<Link>> ListLinks() { return Ask(""); }

absl::StatusOr<Link> FindLink(const std::string& name) {
  if (!name.empty() && name.size() < IFNAMSIZ && name.find('\0') == std::string::npos) {
    NICD_ASSIGN_OR_RETURN(const std::vector<Link> links, Ask(name));
    if (!links.empty()) return links.front();
  }
  return absl::NotFoundError("there is no such network device");
}

std::optional<XdpFeatures> ReadXdpFeatures(uint32_t index) {
  // From <linux/netdev.h>, which older systems lack.
  constexpr uint8_t kDevGet = 1;          // NETDEV_CMD_DEV_GET.
  constexpr uint16_t kIfindex = 1;        // NETDEV_A_DEV_IFINDEX.
  constexpr uint16_t kFeatures = 3;       // NETDEV_A_DEV_XDP_FEATURES.
  constexpr uint64_t kBasic = 1 << 0;     // NETDEV_XDP_ACT_BASIC.
  constexpr uint64_t kZeroCopy = 1 << 3;  // NETDEV_XDP_ACT_XSK_ZEROCOPY.
  const auto ask = [](uint16_t family, uint8_t command, const netlink::Attributes& arguments) {
    return netlink::Ask(NETLINK_GENERIC, family,
                        netlink::Payload(genlmsghdr{.cmd = command, .version = 1}), arguments);
  };
  auto families =
      ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, {{CTRL_ATTR_FAMILY_NAME, netlink::Payload("netdev")}});
  if (families.empty()) return std::nullopt;
  auto devices = ask(netlink::Number<uint16_t>(families.front()[CTRL_ATTR_FAMILY_ID]), kDevGet,
                     {{kIfindex, netlink::Payload(index)}});
  if (devices.empty()) return std::nullopt;
  const auto features = netlink::Number<uint64_t>(devices.front()[kFeatures]);
  return XdpFeatures{(features & kBasic) != 0, (features & kZeroCopy) != 0};
}

absl::StatusOr<shm::Fd> WatchLinks() {
  shm::Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  const sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return SystemError("watching network devices");
  }
  return fd;
}

void DiscardLinkEvents(int socket) {
  while (recv(socket, nullptr, 0, MSG_TRUNC) > 0 || errno == ENOBUFS) errno = 0;
}

}  // namespace nicd::xdp
