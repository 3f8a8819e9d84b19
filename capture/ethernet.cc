#include "capture/ethernet.h"

#include <linux/if_ether.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include <algorithm>
#include <cstring>

#include "base/address.h"

namespace nicd::capture {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint32_t kLinktypeRaw = 101;  // As pcapng has DLT_RAW.
constexpr Mac kBroadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

// The bytes before the network layer.
std::optional<size_t> LinkHeaderBytes(uint32_t link_type) {
  switch (link_type) {
    case DLT_EN10MB:
      return kEthernetHeaderBytes;
    case DLT_LINUX_SLL:
      return SLL_HDR_LEN;
    case DLT_LINUX_SLL2:
      return SLL2_HDR_LEN;
    case DLT_NULL:
    case DLT_LOOP:
      return 4;
    case DLT_RAW:
    case kLinktypeRaw:
    case DLT_IPV4:
    case DLT_IPV6:
      return 0;
    default:
      return std::nullopt;
  }
}

struct Addressing {
  Mac destination = {};
  Mac source = {};
  uint16_t type = 0;
};

template <typename Header>
Header Load(Bytes bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

Addressing Cooked(int direction, int address_bytes, const uint8_t* address, uint16_t protocol) {
  Addressing addressing = {.type = be16toh(protocol)};
  if (direction == LINUX_SLL_BROADCAST) addressing.destination = kBroadcast;
  if (address_bytes == ETH_ALEN) std::copy_n(address, ETH_ALEN, addressing.source.begin());
  return addressing;
}

Addressing AddressingOf(const Record& record, Bytes payload) {
  if (record.link_type == DLT_LINUX_SLL) {
    const auto sll = Load<sll_header>(record.bytes);
    return Cooked(be16toh(sll.sll_pkttype), be16toh(sll.sll_halen), sll.sll_addr, sll.sll_protocol);
  }
  if (record.link_type == DLT_LINUX_SLL2) {
    const auto sll = Load<sll2_header>(record.bytes);
    return Cooked(sll.sll2_pkttype, sll.sll2_halen, sll.sll2_addr, sll.sll2_protocol);
  }
  const int version = payload.empty() ? 0 : payload[0] >> 4;
  return {.type = static_cast<uint16_t>(version == 4 ? ETH_P_IP : version == 6 ? ETH_P_IPV6 : 0)};
}

// The destination that a multicast or broadcast packet must have had.
std::optional<Mac> ImpliedDestination(uint16_t type, Bytes packet) {
  while ((type == ETH_P_8021Q || type == ETH_P_8021AD) && packet.size() >= 4) {
    type = packet[2] << 8 | packet[3];
    packet = packet.subspan(4);
  }
  constexpr uint8_t kArpRequest = 1;
  if (type == ETH_P_ARP && packet.size() >= 8 && packet[7] == kArpRequest) return kBroadcast;
  Prefix ip;
  if (type == ETH_P_IP && packet.size() >= 20) ip = Prefix::Of(packet.subspan(16, 4));
  if (type == ETH_P_IPV6 && packet.size() >= 40) ip = Prefix::Of(packet.subspan(24, 16));
  if (ip.IsMulticast()) return MacOfGroup(ip);
  return ip == Prefix::Of(Bytes(kBroadcast).first(4)) ? std::optional(kBroadcast) : std::nullopt;
}

}  // namespace

void Frame::CopyTo(std::span<uint8_t> to) const {
  for (const Bytes part : {header ? Bytes(*header) : Bytes(), rest}) {
    const size_t count = std::min(part.size(), to.size());
    std::copy_n(part.data(), count, to.data());
    to = to.subspan(count);
  }
}

bool IsConvertible(uint32_t link_type) { return LinkHeaderBytes(link_type).has_value(); }

Frame ToEthernet(const Record& record) {
  Frame frame = {.nanoseconds = record.nanoseconds, .link_type = record.link_type};
  const std::optional<size_t> link_bytes = LinkHeaderBytes(record.link_type);
  if (!link_bytes) return frame;
  frame.wire_bytes = std::max<size_t>(record.wire_bytes, record.bytes.size());
  frame.wire_bytes -= std::min(frame.wire_bytes, record.fcs_bytes);
  frame.rest = record.bytes.first(std::min<size_t>(record.bytes.size(), frame.wire_bytes));
  if (record.link_type == DLT_EN10MB) return frame;

  auto& header = frame.header.emplace();
  if (frame.rest.size() < *link_bytes) {
    frame.rest = {};
    frame.wire_bytes = std::max<size_t>(frame.wire_bytes, kEthernetHeaderBytes + 1);
    return frame;
  }
  frame.rest = frame.rest.subspan(*link_bytes);
  const size_t payload_bytes = frame.wire_bytes - *link_bytes;
  frame.wire_bytes = std::min<size_t>(kEthernetHeaderBytes + payload_bytes, UINT32_MAX);
  auto [destination, source, type] = AddressingOf(record, frame.rest);
  destination = ImpliedDestination(type, frame.rest).value_or(destination);
  // Such a frame has its length where others have a type.
  if (type == LINUX_SLL_P_802_2) type = std::min<size_t>(payload_bytes, ETH_DATA_LEN);
  std::ranges::copy(source, std::ranges::copy(destination, header.begin()).out);
  header[12] = type >> 8;
  header[13] = type & 0xff;
  return frame;
}

std::string DescribeUnconvertible(uint32_t link_type) {
  const char* name = pcap_datalink_val_to_name(static_cast<int>(link_type));
  return absl::StrCat("link type ", name != nullptr ? name : "unknown", " (", link_type,
                      "); nicd reads Ethernet, Linux cooked, raw IP and BSD loopback");
}

}  // namespace nicd::capture
