#include "daemon/drivers/host/packet_socket.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <pcap/pcap.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"

namespace nicd {
namespace {

constexpr size_t kKeptBytes = 256;
constexpr size_t kTagBytes = 4;
constexpr size_t kAddressBytes = size_t{2} * ETH_ALEN;
constexpr int kFramesPerCall = 64;

template <typename T>
bool SetOption(int fd, int level, int name, const T& value) {
  return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

absl::Status AttachFilter(int fd, const std::string& filter) {
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> ethernet(pcap_open_dead(DLT_EN10MB, kKeptBytes),
                                                            pcap_close);
  if (!ethernet) return OutOfMemory("compiling a filter");
  bpf_program program = {};
  if (pcap_compile(ethernet.get(), &program, filter.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0)
    return absl::InternalError(pcap_geterr(ethernet.get()));
  const absl::Cleanup free_program = [&] { pcap_freecode(&program); };
  const sock_fprog code = {static_cast<uint16_t>(program.bf_len),
                           reinterpret_cast<sock_filter*>(program.bf_insns)};
  if (SetOption(fd, SOL_SOCKET, SO_ATTACH_FILTER, code)) return absl::OkStatus();
  return SystemError("filtering a packet socket");
}

}  // namespace

absl::StatusOr<PacketSocket> PacketSocket::Open(uint32_t ifindex, const std::string& filter) {
  PacketSocket self;
  self.ifindex_ = static_cast<int>(ifindex);
  self.fd_.Reset(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!self.fd_ && (errno == EPERM || errno == EAFNOSUPPORT)) {
    return Refused("nicd has no packet socket, for want of ",
                   errno == EPERM ? "CAP_NET_RAW" : "AF_PACKET in its RestrictAddressFamilies");
  }
  if (!self.fd_) return SystemError("opening a packet socket");
  if (filter.empty()) return self;
  NICD_RETURN_IF_ERROR(AttachFilter(self.fd(), filter));
  const sockaddr_ll address = {
      .sll_family = AF_PACKET, .sll_protocol = htobe16(ETH_P_ALL), .sll_ifindex = self.ifindex_};
  if (!SetOption(self.fd(), SOL_PACKET, PACKET_AUXDATA, 1) ||
      !SetOption(self.fd(), SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
      bind(self.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return SystemError("binding a packet socket");
  }
  return self;
}

void PacketSocket::Receive(absl::FunctionRef<void(std::span<const uint8_t>)> take) const {
  for (int i = 0; i < kFramesPerCall; ++i) {
    std::array<uint8_t, kTagBytes + kKeptBytes> buffer;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(tpacket_auxdata))> control;
    iovec part = {&buffer[kTagBytes], kKeptBytes};
    msghdr message = {.msg_iov = &part,
                      .msg_iovlen = 1,
                      .msg_control = control.data(),
                      .msg_controllen = control.size()};
    const ssize_t bytes = recvmsg(fd(), &message, 0);
    if (bytes < ETH_HLEN) return;
    tpacket_auxdata details = {};
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message))
      std::memcpy(&details, CMSG_DATA(header), sizeof details);
    // The kernel has moved the outer tag out of the frame.
    const bool tagged = (details.tp_status & TP_STATUS_VLAN_VALID) != 0;
    if (tagged) {
      const std::array tag = {htobe16(details.tp_vlan_tpid), htobe16(details.tp_vlan_tci)};
      std::memmove(buffer.data(), &buffer[kTagBytes], kAddressBytes);
      std::memcpy(&buffer[kAddressBytes], tag.data(), kTagBytes);
    }
    take(std::span(buffer).first(kTagBytes + bytes).subspan(tagged ? 0 : kTagBytes));
  }
}

void PacketSocket::Send(std::span<const uint8_t> frame) const {
  sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = ifindex_};
  std::memcpy(&address.sll_protocol, &frame[kAddressBytes], sizeof address.sll_protocol);
  sendto(fd(), frame.data(), frame.size(), 0, reinterpret_cast<const sockaddr*>(&address),
         sizeof address);
}

absl::Status PacketSocket::SetMembership(uint16_t type, const Mac& mac, bool member) const {
  packet_mreq request = {.mr_ifindex = ifindex_, .mr_type = type, .mr_alen = ETH_ALEN};
  std::ranges::copy(mac, request.mr_address);
  if (SetOption(fd(), SOL_PACKET, member ? PACKET_ADD_MEMBERSHIP : PACKET_DROP_MEMBERSHIP, request))
    return absl::OkStatus();
  return SystemError("opening the device's filter");
}

}  // namespace nicd
