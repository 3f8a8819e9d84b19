#include "tests/support/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/socket.h>

#include <stdexcept>

#include "tests/support/files.h"

namespace nicd::test {

bool Network::Available() {
  bool available = false;
  std::thread([&] { available = unshare(CLONE_NEWNET) == 0; }).join();
  return available;
}

Network::Network()
    : home_(Checked(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "opening ns/net")) {
  Checked(unshare(CLONE_NEWNET), "unshare");
  Ip({"link", "add", kNear, "address", "02:00:00:00:00:02", "mtu", "9000", "type", "veth", "peer",
      "name", kFar, "address", "02:00:00:00:00:01", "mtu", "9000"});
  Ip({"link", "set", kFar, "addrgenmode", "none", "arp", "off"});
  Ip({"link", "set", kNear, "addrgenmode", "none"});
  for (const char* device : {"lo", kFar, kNear}) Ip({"link", "set", device, "up"});
  Ip({"address", "add", "192.0.2.2/24", "dev", kNear});
  for (const char* address : {"fe80::2/64", "2001:db8::2/64"}) {
    Ip({"address", "add", address, "dev", kNear, "nodad"});
  }

  wire_.Reset(Checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "socket"));
  const int room = 32 << 20;
  setsockopt(wire_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
  const int on = 1;
  setsockopt(wire_.get(), SOL_PACKET, PACKET_AUXDATA, &on, sizeof on);
  const sockaddr_ll address = {.sll_family = AF_PACKET,
                               .sll_protocol = htons(ETH_P_ALL),
                               .sll_ifindex = static_cast<int>(if_nametoindex(kFar))};
  Checked(bind(wire_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
}

Network::~Network() { setns(home_.get(), CLONE_NEWNET); }

void Network::Ip(const Args& arguments) {
  const Outcome outcome = RunProgram(Join({"ip"}, arguments));
  if (outcome.status != 0) throw std::runtime_error("ip " + arguments.at(0) + ": " + outcome.err);
}

std::string Network::Proc(const std::string& name) {
  return ReadFile("/proc/thread-self/net/" + name);
}

void Network::Send(Bytes frame) const {
  // A veth with an XDP program refuses a frame while its own small ring is full.
  const auto sent = [&] { return send(wire_.get(), frame.data(), frame.size(), 0) >= 0; };
  if (!sent() && (errno != ENOBUFS || !WaitUntil(sent))) Checked(-1, "send");
}

const std::vector<Frame>& Network::Seen() {
  Frame buffer(1 << 16);
  for (;;) {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(tpacket_auxdata))];
    iovec part = {buffer.data(), buffer.size()};
    msghdr message = {.msg_iov = &part,
                      .msg_iovlen = 1,
                      .msg_control = control,
                      .msg_controllen = sizeof control};
    const ssize_t bytes = recvmsg(wire_.get(), &message, MSG_DONTWAIT);
    if (bytes <= 0) break;
    Frame& frame = seen_.emplace_back(buffer.begin(), buffer.begin() + bytes);
    // The kernel has taken the outer tag out.
    const auto& details =
        *reinterpret_cast<const tpacket_auxdata*>(CMSG_DATA(CMSG_FIRSTHDR(&message)));
    if ((details.tp_status & TP_STATUS_VLAN_VALID) == 0) continue;
    frame.insert(frame.begin() + 12,
                 {uint8_t(details.tp_vlan_tpid >> 8), uint8_t(details.tp_vlan_tpid),
                  uint8_t(details.tp_vlan_tci >> 8), uint8_t(details.tp_vlan_tci)});
  }
  return seen_;
}

}  // namespace nicd::test
