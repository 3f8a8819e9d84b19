#include "base/link.h"

// clang-format off
#include <sys/socket.h>
#include <net/if_arp.h>
#include <linux/if.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
// clang-format on

#include "base/netlink.h"

namespace nicd {
namespace {

using netlink::As;
using netlink::Attributes;
using netlink::Nested;
using netlink::Payload;

Link ParseLink(netlink::Answer& answer) {
  const auto info = As<ifinfomsg>(answer.header);
  Attributes& field = answer.attributes;
  Attributes details = Nested(field[IFLA_LINKINFO]);
  const auto counters = As<rtnl_link_stats64>(field[IFLA_STATS64]);
  Link link = {.name = netlink::Text(field[IFLA_IFNAME]),
               .kind = netlink::Text(details[IFLA_INFO_KIND]),
               .mac = As<Mac>(field[IFLA_ADDRESS]),
               .index = static_cast<uint32_t>(info.ifi_index),
               .parent = field.contains(IFLA_LINK_NETNSID) ? 0 : As<uint32_t>(field[IFLA_LINK]),
               .master = As<uint32_t>(field[IFLA_MASTER]),
               .mtu = As<uint32_t>(field[IFLA_MTU]),
               .carrier_losses = As<uint32_t>(field[IFLA_CARRIER_DOWN_COUNT]),
               .missed = counters.rx_missed_errors,
               .dropped = counters.rx_dropped,
               .ethernet = info.ifi_type == ARPHRD_ETHER || info.ifi_type == ARPHRD_LOOPBACK,
               .up = (info.ifi_flags & IFF_LOWER_UP) != 0,
               .has_xdp_program = As<uint8_t>(Nested(field[IFLA_XDP])[IFLA_XDP_ATTACHED]) != 0};
  if (link.kind == "vlan") {
    Attributes vlan = Nested(details[IFLA_INFO_DATA]);
    link.vlan = As<uint16_t>(vlan[IFLA_VLAN_ID]);
    link.vlan_type = be16toh(As<uint16_t>(vlan[IFLA_VLAN_PROTOCOL]));
  }
  return link;
}

absl::StatusOr<std::vector<Link>> AskForLinks(const Attributes& arguments) {
  NICD_ASSIGN_OR_RETURN(std::vector<netlink::Answer> answers,
                        netlink::Ask(NETLINK_ROUTE, RTM_GETLINK, Payload(ifinfomsg{}), arguments));
  std::vector<Link> links(answers.size());
  std::ranges::transform(answers, links.begin(), ParseLink);
  return links;
}

Attributes AskGeneric(uint16_t family, uint8_t command, const Attributes& arguments) {
  return netlink::AskOnce(NETLINK_GENERIC, family,
                          Payload(genlmsghdr{.cmd = command, .version = 1}), arguments);
}

Attributes DescribeFamily(const std::string& name) {
  return AskGeneric(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, {{CTRL_ATTR_FAMILY_NAME, name + '\0'}});
}

}  // namespace

absl::StatusOr<std::vector<Link>> ListLinks() { return AskForLinks({}); }

absl::StatusOr<Link> FindLink(const std::string& name) {
  if (!name.empty() && name.size() < ALTIFNAMSIZ && name.find('\0') == std::string::npos) {
    // The first attribute finds short altnames too.
    const auto links =
        AskForLinks({{name.size() < IFNAMSIZ ? IFLA_IFNAME : IFLA_ALT_IFNAME, name + '\0'}});
    if (links.ok() && !links->empty()) return links->front();
    if (!links.ok() && !absl::IsNotFound(links.status())) return links.status();
  }
  return absl::NotFoundError("there is no such network device");
}

std::string PrimaryName(const std::string& name) {
  const absl::StatusOr<Link> link = FindLink(name);
  return link.ok() ? link->name : name;
}

std::optional<XdpFeatures> ReadXdpFeatures(uint32_t index) {
  // From <linux/netdev.h>, which older systems lack.
  constexpr uint8_t kDevGet = 1;          // NETDEV_CMD_DEV_GET.
  constexpr uint16_t kIfindex = 1;        // NETDEV_A_DEV_IFINDEX.
  constexpr uint16_t kFeatures = 3;       // NETDEV_A_DEV_XDP_FEATURES.
  constexpr uint64_t kBasic = 1 << 0;     // NETDEV_XDP_ACT_BASIC.
  constexpr uint64_t kZeroCopy = 1 << 3;  // NETDEV_XDP_ACT_XSK_ZEROCOPY.
  Attributes family = DescribeFamily("netdev");
  if (family.empty()) return std::nullopt;
  Attributes device =
      AskGeneric(As<uint16_t>(family[CTRL_ATTR_FAMILY_ID]), kDevGet, {{kIfindex, Payload(index)}});
  if (device.empty()) return std::nullopt;
  const auto features = As<uint64_t>(device[kFeatures]);
  return XdpFeatures{(features & kBasic) != 0, (features & kZeroCopy) != 0};
}

absl::StatusOr<shm::Fd> WatchLinks() { return netlink::Subscribe(NETLINK_ROUTE, RTNLGRP_LINK); }

absl::StatusOr<shm::Fd> WatchEthtool() {
  const Attributes groups = Nested(DescribeFamily("ethtool")[CTRL_ATTR_MCAST_GROUPS]);
  if (groups.empty()) return absl::NotFoundError("this kernel lacks ethtool's netlink");
  Attributes monitor = Nested(groups.begin()->second);  // The family has only this group.
  return netlink::Subscribe(NETLINK_GENERIC, As<uint32_t>(monitor[CTRL_ATTR_MCAST_GRP_ID]));
}

}  // namespace nicd
