#include "client/udp/model/host.h"

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>

#include <functional>

#include "client/preload/preload.h"

namespace nicd::udp {
namespace {

using Attributes = std::map<uint16_t, const nlattr*>;

// After a failure there are fewer replies, or none.
template <typename Body>
void Ask(int bus, uint16_t type, uint16_t flags, const Body& body,
         std::function<void(const nlmsghdr*)> each) {
  const std::unique_ptr<mnl_socket, preload::Freed<mnl_socket_close>> socket(
      mnl_socket_open2(bus, SOCK_CLOEXEC));
  std::vector<char> buffer(32768);
  nlmsghdr* const request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = type;
  request->nlmsg_flags = NLM_F_REQUEST | flags;
  memcpy(mnl_nlmsg_put_extra_header(request, sizeof body), &body, sizeof body);
  if (!socket || mnl_socket_sendto(socket.get(), request, request->nlmsg_len) < 0) return;
  const auto call = [](const nlmsghdr* reply, void* function) {
    (*static_cast<decltype(each)*>(function))(reply);
    return MNL_CB_OK;
  };
  for (ssize_t bytes = 0;
       (bytes = mnl_socket_recvfrom(socket.get(), buffer.data(), buffer.size())) > 0 &&
       mnl_cb_run(buffer.data(), bytes, 0, 0, call, &each) == MNL_CB_OK;) {
  }
}

int Collect(const nlattr* attribute, void* attributes) {
  (*static_cast<Attributes*>(attributes))[mnl_attr_get_type(attribute)] = attribute;
  return MNL_CB_OK;
}

Attributes AttributesOf(const nlmsghdr* reply, size_t header_bytes) {
  Attributes attributes;
  mnl_attr_parse(reply, header_bytes, Collect, &attributes);
  return attributes;
}

Attributes Inside(const nlattr* nest) {
  Attributes attributes;
  if (nest != nullptr) mnl_attr_parse_nested(nest, Collect, &attributes);
  return attributes;
}

Host::Link LinkOf(const nlmsghdr* reply) {
  const auto& header = *static_cast<const ifinfomsg*>(mnl_nlmsg_get_payload(reply));
  Attributes attributes = AttributesOf(reply, sizeof header);
  Attributes info = Inside(attributes[IFLA_LINKINFO]);
  const auto number = [](const nlattr* attribute) {
    return attribute != nullptr ? mnl_attr_get_u32(attribute) : 0;
  };
  const std::string kind =
      info[IFLA_INFO_KIND] != nullptr ? mnl_attr_get_str(info[IFLA_INFO_KIND]) : "";
  Host::Link link = {.index = static_cast<uint32_t>(header.ifi_index),
                     .name = mnl_attr_get_str(attributes.at(IFLA_IFNAME)),
                     .master = number(attributes[IFLA_MASTER]),
                     .is_loopback = (header.ifi_flags & IFF_LOOPBACK) != 0};
  link.is_virtual_wire = link.is_loopback || kind == "veth";
  // A veth names its peer there.
  if (kind != "veth" && attributes[IFLA_LINK_NETNSID] == nullptr)
    link.lower = number(attributes[IFLA_LINK]);
  if (const nlattr* mac = attributes[IFLA_ADDRESS];
      mac != nullptr && mnl_attr_get_payload_len(mac) == link.mac.size())
    memcpy(link.mac.data(), mnl_attr_get_payload(mac), link.mac.size());
  if (kind == "vlan") link.vlan = mnl_attr_get_u16(Inside(info[IFLA_INFO_DATA]).at(IFLA_VLAN_ID));
  return link;
}

}  // namespace

Host Host::Read() {
  Host host;
  Ask(NETLINK_ROUTE, RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}, [&](const nlmsghdr* reply) {
    const Link link = LinkOf(reply);
    host.links_[link.index] = link;
  });
  Ask(NETLINK_ROUTE, RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}, [&](const nlmsghdr* reply) {
    const auto& header = *static_cast<const ifaddrmsg*>(mnl_nlmsg_get_payload(reply));
    if (header.ifa_family != AF_INET && header.ifa_family != AF_INET6) return;
    Attributes attributes = AttributesOf(reply, sizeof header);
    const nlattr* address = attributes[attributes.contains(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS];
    if (address == nullptr) return;
    host.addresses_.push_back(
        {Address::Of(mnl_attr_get_payload(address), header.ifa_family == AF_INET),
         header.ifa_prefixlen, header.ifa_index});
  });
  return host;
}

const Host::Link* Host::Find(const std::string& name, const Mac& mac) const {
  for (const auto& [index, link] : links_) {
    if (link.name == name && link.mac == mac) return &link;
  }
  return nullptr;
}

std::vector<const Host::Link*> Host::Above(const Link& port) const {
  std::vector<const Link*> stack = {&port};
  for (size_t i = 0; i < stack.size(); ++i) {
    for (const auto& [index, link] : links_) {
      const bool above = link.lower == stack[i]->index || index == stack[i]->master;
      if (above && std::ranges::count(stack, &link) == 0) stack.push_back(&link);
    }
  }
  return stack;
}

bool Host::IsLocal(const Address& address) const {
  return std::ranges::any_of(addresses_, [&](const Local& local) {
    const auto link = links_.find(local.ifindex);
    const bool whole_network =
        address.is_ipv4() && link != links_.end() && link->second.is_loopback;
    return whole_network ? address.IsIn(local.address, local.bits) : address == local.address;
  });
}

bool Host::IsBroadcast(const Address& address) const {
  if (!address.is_ipv4()) return false;
  const uint32_t number = ntohl(address.ipv4().s_addr);
  return number == INADDR_BROADCAST || std::ranges::any_of(addresses_, [&](const Local& local) {
           return local.address.is_ipv4() && local.bits < 31 &&
                  number == (ntohl(local.address.ipv4().s_addr) | ~0U >> local.bits);
         });
}

bool Host::HasMac(const uint8_t* mac) const {
  return std::ranges::any_of(links_, [mac](const auto& entry) {
    return memcmp(entry.second.mac.data(), mac, sizeof(Mac)) == 0;
  });
}

uint32_t Host::IndexWith(const Address& address) const {
  const auto local = std::ranges::find(addresses_, address, &Local::address);
  return local != addresses_.end() ? local->ifindex : 0;
}

// For one socket, udp_diag runs the very look-up that a datagram gets, with SO_REUSEPORT's choice.
std::optional<ino_t> ChosenSocket(const Endpoint& source, const Endpoint& destination,
                                  uint32_t ifindex) {
  const bool ipv4 = source.address.is_ipv4();
  inet_diag_req_v2 request = {.sdiag_family = static_cast<uint8_t>(ipv4 ? AF_INET : AF_INET6),
                              .sdiag_protocol = IPPROTO_UDP};
  request.id = {.idiag_sport = htons(source.port),
                .idiag_dport = htons(destination.port),
                .idiag_if = ifindex,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  memcpy(request.id.idiag_src, &source.address.bytes[ipv4 ? 12 : 0], ipv4 ? 4 : 16);
  memcpy(request.id.idiag_dst, &destination.address.bytes[ipv4 ? 12 : 0], ipv4 ? 4 : 16);
  std::optional<ino_t> inode;
  Ask(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, request, [&](const nlmsghdr* reply) {
    inode = static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(reply))->idiag_inode;
  });
  return inode;
}

}  // namespace nicd::udp
