// The card's packet parser and checksum engine.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/nicsim/simulator.h"

namespace nicsim {

// What steering can match, in network order. Also serves as a mask.
struct alignas(8) Fields {
  enum Present : uint8_t {
    kCustomerTag = 1,
    kServiceTag = 2,
    kIpv4 = 4,
    kIpv6 = 8,
    kTcpPorts = 16,
    kUdpPorts = 32,
    kFragment = 64,
    kIp = kIpv4 | kIpv6,
    kPorts = kTcpPorts | kUdpPorts,
  };
  static constexpr size_t kIpv4At = 12;  // An IPv4 address takes the last four bytes.

  struct Hasher {
    size_t operator()(const Fields& fields) const;
  };

  bool operator==(const Fields& other) const;
  Fields operator&(const Fields& mask) const;

  uint8_t dst_mac[6];
  uint8_t src_mac[6];
  uint16_t ethertype;
  uint16_t vlan;
  uint8_t src_ip[16];
  uint8_t dst_ip[16];
  uint32_t flow_label;
  uint16_t src_port;
  uint16_t dst_port;
  uint8_t protocol;
  uint8_t traffic_class;
  uint8_t present;
  uint8_t inner_present;  // kIpv4 or kIpv6, for the packet in a tunnel.
  uint8_t inner_protocol;
  uint8_t unused[3];
};
static_assert(sizeof(Fields) == 64);

struct Packet {
  explicit Packet(FrameView bytes);
  // The headers in a tunnel, with offsets in the same frame. Only if `inner_present` is set.
  Packet Inner() const;
  bool Has(Fields::Present what) const { return (fields.present & what) != 0; }

  FrameView frame;
  Fields fields{};
  uint32_t l3 = 0;  // Offsets in the frame.
  uint32_t l4 = 0;
  uint32_t l3_end = 0;     // By the IP header, so possibly past the frame's end.
  uint32_t final_dst = 0;  // Of the address in the L4 pseudo-header.
  bool ip_options = false;
  uint32_t inner_l3 = 0;

 private:
  Packet() = default;
  void ParseNetwork(uint16_t type);
  void FindInner();
};

// Bytes 28-29 and 20-21 of the packet's CQE, in host order. The sum leaves out VLAN tags, as
// Linux's mlx5e_handle_csum expects.
struct Verdict {
  uint16_t flags;
  uint16_t raw_checksum;
};
Verdict Inspect(const Packet& packet);

// Checksum offload: overwrites the chosen checksums, where the frame has such headers.
void FillChecksums(std::span<uint8_t> frame, bool l3, bool l4);

// Segmentation offload: cuts a TCP frame's payload, which follows `header_bytes`, into pieces of
// `mss`. Returns nothing if the frame is not TCP. Checksums are left to FillChecksums.
std::vector<Frame> Segment(FrameView frame, size_t header_bytes, size_t mss);

// The folded ones' complement sum, in host order and not inverted.
uint16_t OnesSum(FrameView bytes);

uint32_t FrameCheckSequence(FrameView frame);

}  // namespace nicsim
