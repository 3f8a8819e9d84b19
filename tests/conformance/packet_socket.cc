#include "tests/conformance/packet_socket.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

namespace nicd::test {
namespace {

template <typename T>
void Set(const shm::Fd& socket, int level, int name, const T& value) {
  Checked(setsockopt(socket.get(), level, name, &value, sizeof value), "setsockopt");
}

}  // namespace

PacketSocket::PacketSocket(const std::string& netdev)
    : socket_(Checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "a packet socket")) {
  const auto index = static_cast<int>(if_nametoindex(netdev.c_str()));
  if (index == 0) throw std::runtime_error("there is no network device " + netdev);
  Set(socket_, SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20);
  Set(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  Set(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, packet_mreq{index, PACKET_MR_PROMISC});
  const sockaddr_ll address = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = index};
  Checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
}

void PacketSocket::Send(std::span<const Frame> frames) const {
  for (const Frame& frame : frames) {
    Checked(send(socket_.get(), frame.data(), frame.size(), 0), "send (are both MTUs 9100?)");
  }
}

std::vector<Frame> PacketSocket::Take() const {
  std::vector<Frame> frames;
  Frame buffer(1 << 16);
  for (ssize_t bytes = 0;
       (bytes = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    frames.emplace_back(buffer.begin(), buffer.begin() + bytes);
  }
  return frames;
}

// The filter keeps one byte of a frame without a mark, and two of one with.
KernelWatch::KernelWatch(const std::string& netdev) : PacketSocket(netdev) {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_MARK)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), BPF_STMT(BPF_RET | BPF_K, 1),
      BPF_STMT(BPF_RET | BPF_K, 2)};
  Set(socket_, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{std::size(code), code});
  Take();
}

KernelCopies KernelWatch::Count() {
  for (const Frame& frame : Take()) {
    ++copies_.frames;
    copies_.marked += frame.size() > 1;
  }
  return copies_;
}

}  // namespace nicd::test
