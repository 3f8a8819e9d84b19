#include "tools/nicsim/host/cable.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <cerrno>

#include "tools/nicsim/card/bytes.h"
#include "tools/nicsim/card/packet.h"

namespace nicsim {
namespace {

constexpr size_t kBatch = 32;
constexpr size_t kTagSize = 4;
constexpr int kSocketBuffer = 64 << 20;

// struct virtio_net_hdr, whose header does not compile as C++.
struct Offloads {
  static constexpr uint8_t kNeedsChecksum = 1;

  uint8_t flags;
  uint8_t segmentation;
  uint16_t header_length;
  uint16_t segment_size;
  uint16_t checksum_start;
  uint16_t checksum_offset;
};
static_assert(sizeof(Offloads) == 10);

// The sender has left the pseudo-header's sum in the field.
void FinishChecksum(const Offloads& offloads, std::span<uint8_t> frame) {
  const size_t field = offloads.checksum_start + offloads.checksum_offset;
  if (!(offloads.flags & Offloads::kNeedsChecksum) || field + 2 > frame.size()) return;
  const uint16_t sum = ~OnesSum(frame.subspan(offloads.checksum_start));
  Store16(&frame[field], sum == 0 ? 0xffff : sum);
}

// The kernel moves the outer tag out of every frame. `frame` has room for it in front.
FrameView RestoreTag(const msghdr& message, std::span<uint8_t> frame) {
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_type != PACKET_AUXDATA) return frame;
  const auto details = LoadRaw<tpacket_auxdata>(CMSG_DATA(control));
  if (!(details.tp_status & TP_STATUS_VLAN_VALID)) return frame;
  uint8_t* start = frame.data() - kTagSize;
  std::memmove(start, frame.data(), 2 * ETH_ALEN);
  Store16(start + 12,
          details.tp_status & TP_STATUS_VLAN_TPID_VALID ? details.tp_vlan_tpid : ETH_P_8021Q);
  Store16(start + 14, details.tp_vlan_tci);
  return {start, frame.size() + kTagSize};
}

}  // namespace

struct Cable::Slot {
  iovec parts[2];
  alignas(cmsghdr) uint8_t control[CMSG_SPACE(sizeof(tpacket_auxdata))];
  Offloads offloads;
  uint8_t bytes[kMaxFrame];
};

Cable::Cable(const std::string& netdev) : slots_(std::make_unique_for_overwrite<Slot[]>(kBatch)) {
  const auto index = static_cast<int>(if_nametoindex(netdev.c_str()));
  if (index == 0) throw Error("--cable: there is no netdev named " + netdev);
  socket_ = Fd(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!socket_ && errno == EPERM) throw Error("--cable needs CAP_NET_RAW; try --replay or --pair");

  const auto set = [&](int level, int name, const auto& value) {
    return setsockopt(fd(), level, name, &value, sizeof(value)) == 0;
  };
  if (!set(SOL_SOCKET, SO_RCVBUFFORCE, kSocketBuffer)) set(SOL_SOCKET, SO_RCVBUF, kSocketBuffer);
  const packet_mreq promiscuous{.mr_ifindex = index, .mr_type = PACKET_MR_PROMISC};
  const sockaddr_ll address{
      .sll_family = AF_PACKET, .sll_protocol = htobe16(ETH_P_ALL), .sll_ifindex = index};
  if (!set(SOL_PACKET, PACKET_VNET_HDR, 1) || !set(SOL_PACKET, PACKET_AUXDATA, 1) ||
      !set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
      !set(SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous) ||
      bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw Error("--cable: cannot open a packet socket on " + netdev + ": " + std::strerror(errno));
  }
}

Cable::~Cable() = default;

std::span<const FrameView> Cable::Receive() {
  mmsghdr messages[kBatch];
  for (size_t i = 0; i < kBatch; ++i) {
    Slot& slot = slots_[i];
    slot.parts[0] = {&slot.offloads, sizeof(slot.offloads)};
    slot.parts[1] = {slot.bytes + kTagSize, sizeof(slot.bytes) - kTagSize};
    messages[i].msg_hdr = {.msg_iov = slot.parts,
                           .msg_iovlen = 2,
                           .msg_control = slot.control,
                           .msg_controllen = sizeof(slot.control)};
  }
  const int count = recvmmsg(fd(), messages, kBatch, MSG_DONTWAIT, nullptr);

  frames_.clear();
  for (int i = 0; i < count; ++i) {
    Slot& slot = slots_[i];
    const auto& [message, size] = messages[i];
    if (size < sizeof(Offloads) + kMinFrame || (message.msg_flags & MSG_TRUNC) ||
        slot.offloads.segmentation != 0) {
      ++unusable_;
      continue;
    }
    const std::span frame(slot.bytes + kTagSize, size - sizeof(Offloads));
    FinishChecksum(slot.offloads, frame);
    frames_.push_back(RestoreTag(message, frame));
  }
  return frames_;
}

uint64_t Cable::TakeDrops() {
  tpacket_stats stats{};
  socklen_t size = sizeof(stats);
  getsockopt(fd(), SOL_PACKET, PACKET_STATISTICS, &stats, &size);
  return stats.tp_drops + std::exchange(unusable_, 0);
}

void Cable::Send(const std::vector<Frame>& frames) const {
  for (const Frame& frame : frames) {
    Offloads none{};
    iovec parts[] = {{&none, sizeof(none)}, {const_cast<uint8_t*>(frame.data()), frame.size()}};
    const msghdr message{.msg_iov = parts, .msg_iovlen = 2};
    sendmsg(fd(), &message, 0);  // A wire reports no loss.
  }
}

}  // namespace nicsim
