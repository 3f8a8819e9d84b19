#include "tools/nicsim/card/packet.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>

#include "tools/nicsim/card/bytes.h"

namespace nicsim {
namespace {

enum CqeFlag : uint16_t {
  kFlagIpOptions = 1 << 1,
  kFlagIpv6 = 1 << 2,
  kFlagIpv4 = 2 << 2,
  kFlagTcp = 1 << 4,
  kFlagUdp = 2 << 4,
  kFlagTcpEmptyAck = 3 << 4,
  kFlagTcpDataAck = 4 << 4,
  kFlagFragment = 1 << 7,
  kFlagL2Good = 1 << 8,
  kFlagL3Good = 1 << 9,
  kFlagL4Good = 1 << 10,
};

using Words = std::array<uint64_t, sizeof(Fields) / 8>;

uint16_t Fold(uint64_t sum) {
  while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

void ParseIpv4(Packet& p) {
  if (p.frame.size() < p.l3 + 20) return;
  const uint8_t* ip = &p.frame[p.l3];
  const uint32_t header = (ip[0] & 15) * 4;
  if (ip[0] >> 4 != 4 || header < 20 || p.frame.size() < p.l3 + header) return;
  p.fields.present |= Fields::kIpv4;
  p.fields.traffic_class = ip[1];
  p.fields.protocol = ip[9];
  std::memcpy(p.fields.src_ip + Fields::kIpv4At, ip + 12, 4);
  std::memcpy(p.fields.dst_ip + Fields::kIpv4At, ip + 16, 4);
  p.l4 = p.l3 + header;
  p.l3_end = p.l3 + Load16(ip + 2);
  p.final_dst = p.l3 + 16;
  if ((Load16(ip + 6) & 0x3fff) != 0) p.fields.present |= Fields::kFragment;
  p.ip_options = header > 20;
}

void ParseIpv6(Packet& p) {
  if (p.frame.size() < p.l3 + 40 || p.frame[p.l3] >> 4 != 6) return;
  const uint8_t* ip = &p.frame[p.l3];
  p.fields.present |= Fields::kIpv6;
  p.fields.traffic_class = Load32(ip) >> 20;
  p.fields.flow_label = htobe32(Load32(ip) & 0xfffff);
  std::memcpy(p.fields.src_ip, ip + 8, 16);
  std::memcpy(p.fields.dst_ip, ip + 24, 16);
  p.l4 = p.l3 + 40;
  p.l3_end = p.l4 + Load16(ip + 4);
  p.final_dst = p.l3 + 24;

  uint8_t next = ip[6];
  while (!p.Has(Fields::kFragment) && (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING ||
                                       next == IPPROTO_DSTOPTS || next == IPPROTO_FRAGMENT)) {
    if (p.frame.size() < p.l4 + 8) break;
    const uint8_t* extension = &p.frame[p.l4];
    const uint32_t size = next == IPPROTO_FRAGMENT ? 8 : (extension[1] + 1) * 8;
    if (p.frame.size() < p.l4 + size) break;
    if (next == IPPROTO_ROUTING && extension[3] != 0 && size >= 24) {
      // Segment routing (type 4) lists its addresses backwards.
      p.final_dst = p.l4 + (extension[2] == 4 ? 8 : size - 16);
    }
    if (next == IPPROTO_FRAGMENT) p.fields.present |= Fields::kFragment;
    p.ip_options = true;
    p.l4 += size;
    next = extension[0];
  }
  p.fields.protocol = next;
}

uint32_t L4HeaderSize(const Packet& p) { return p.fields.protocol == IPPROTO_TCP ? 20 : 8; }

bool HasWholeL4(const Packet& p) { return p.Has(Fields::kPorts) && p.l3_end <= p.frame.size(); }

uint32_t PseudoHeaderSum(const Packet& p) {
  const size_t size = p.Has(Fields::kIpv4) ? 4 : 16;
  return OnesSum({p.fields.src_ip + 16 - size, size}) +
         OnesSum(p.frame.subspan(p.final_dst, size)) + p.fields.protocol + (p.l3_end - p.l4);
}

uint16_t L4Type(const Packet& p) {
  if (p.fields.protocol == IPPROTO_UDP) return kFlagUdp;
  const uint8_t* tcp = &p.frame[p.l4];
  if ((tcp[13] & 0x10) == 0) return kFlagTcp;
  return p.l4 + (tcp[12] >> 4) * 4 < p.l3_end ? kFlagTcpDataAck : kFlagTcpEmptyAck;
}

}  // namespace

bool Fields::operator==(const Fields& other) const {
  return std::memcmp(this, &other, sizeof(Fields)) == 0;
}

Fields Fields::operator&(const Fields& mask) const {
  auto words = std::bit_cast<Words>(*this);
  const auto mask_words = std::bit_cast<Words>(mask);
  for (size_t i = 0; i < words.size(); ++i) words[i] &= mask_words[i];
  return std::bit_cast<Fields>(words);
}

size_t Fields::Hasher::operator()(const Fields& fields) const {
  uint64_t hash = 0;
  for (const uint64_t word : std::bit_cast<Words>(fields)) {
    hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29);
  }
  return hash;
}

Packet::Packet(FrameView bytes) : frame(bytes), l3(ETH_HLEN) {
  std::memcpy(fields.dst_mac, &frame[0], ETH_ALEN);
  std::memcpy(fields.src_mac, &frame[ETH_ALEN], ETH_ALEN);
  uint16_t type = Load16(&frame[12]);
  while ((type == ETH_P_8021Q || type == ETH_P_8021AD) && frame.size() >= l3 + 4) {
    if (l3 == ETH_HLEN) {
      fields.present |= type == ETH_P_8021Q ? Fields::kCustomerTag : Fields::kServiceTag;
      fields.vlan = LoadRaw<uint16_t>(&frame[l3]);
    }
    type = Load16(&frame[l3 + 2]);
    l3 += 4;
  }
  ParseNetwork(type);
  FindInner();
}

void Packet::ParseNetwork(uint16_t type) {
  fields.ethertype = htobe16(type);
  if (type == ETH_P_IP) ParseIpv4(*this);
  if (type == ETH_P_IPV6) ParseIpv6(*this);

  const bool has_ports = fields.protocol == IPPROTO_TCP || fields.protocol == IPPROTO_UDP;
  if (has_ports && !Has(Fields::kFragment) &&
      l4 + L4HeaderSize(*this) <= std::min<size_t>(l3_end, frame.size())) {
    fields.present |= fields.protocol == IPPROTO_TCP ? Fields::kTcpPorts : Fields::kUdpPorts;
    fields.src_port = LoadRaw<uint16_t>(&frame[l4]);
    fields.dst_port = LoadRaw<uint16_t>(&frame[l4 + 2]);
  }
}

// VXLAN on the port that Linux always tells the card of, and GRE of version 0.
void Packet::FindInner() {
  uint32_t at = l4 + 16;
  uint16_t type = ETH_P_TEB;
  if (fields.protocol == IPPROTO_GRE && !Has(Fields::kFragment) && l4 + 4 <= frame.size()) {
    const uint16_t flags = Load16(&frame[l4]);
    if (flags & 0x4007) return;
    at = l4 + 4 + 4 * std::popcount(flags & 0xb000u);
    type = Load16(&frame[l4 + 2]);
  } else if (!Has(Fields::kUdpPorts) || be16toh(fields.dst_port) != 4789) {
    return;
  }
  if (type == ETH_P_TEB) {
    for (at += ETH_HLEN - 4; at + 4 <= frame.size();) {
      type = Load16(&frame[at + 2]);
      at += 4;
      if (type != ETH_P_8021Q && type != ETH_P_8021AD) break;
    }
  }
  if (type != ETH_P_IP && type != ETH_P_IPV6) return;
  inner_l3 = at;
  fields.inner_present = type == ETH_P_IP ? Fields::kIpv4 : Fields::kIpv6;
  const Packet inner = Inner();
  fields.inner_present = inner.fields.present & Fields::kIp;
  fields.inner_protocol = inner.fields.protocol;
}

Packet Packet::Inner() const {
  Packet inner;
  inner.frame = frame;
  inner.l3 = inner_l3;
  inner.ParseNetwork(fields.inner_present == Fields::kIpv4 ? ETH_P_IP : ETH_P_IPV6);
  return inner;
}

Verdict Inspect(const Packet& p) {
  uint16_t flags = kFlagL2Good;
  if (p.ip_options) flags |= kFlagIpOptions;
  if (p.Has(Fields::kFragment)) flags |= kFlagFragment;
  const bool length_good = p.l4 <= p.l3_end && p.l3_end <= p.frame.size();
  if (p.Has(Fields::kIpv4)) {
    flags |= kFlagIpv4;
    if (length_good && OnesSum(p.frame.subspan(p.l3, p.l4 - p.l3)) == 0xffff) flags |= kFlagL3Good;
  } else if (p.Has(Fields::kIpv6)) {
    flags |= kFlagIpv6 | (length_good ? kFlagL3Good : 0);
  }
  if (p.Has(Fields::kPorts)) flags |= L4Type(p);
  if (!HasWholeL4(p)) return {flags, OnesSum(p.frame.subspan(p.l3))};

  const uint16_t l4_sum = OnesSum(p.frame.subspan(p.l4, p.l3_end - p.l4));
  const bool omitted = p.fields.protocol == IPPROTO_UDP && Load16(&p.frame[p.l4 + 6]) == 0;
  if (omitted ? p.Has(Fields::kIpv4) : Fold(l4_sum + PseudoHeaderSum(p)) == 0xffff) {
    flags |= kFlagL4Good;
  }
  // The payload is summed only once, unless padding follows it.
  if (p.l3_end < p.frame.size()) return {flags, OnesSum(p.frame.subspan(p.l3))};
  return {flags, Fold(OnesSum(p.frame.subspan(p.l3, p.l4 - p.l3)) + l4_sum)};
}

void FillChecksums(std::span<uint8_t> frame, bool l3, bool l4) {
  const Packet p(frame);
  if (l3 && p.Has(Fields::kIpv4)) {
    Store16(&frame[p.l3 + 10], 0);
    Store16(&frame[p.l3 + 10], ~OnesSum(frame.subspan(p.l3, p.l4 - p.l3)));
  }
  if (l4 && HasWholeL4(p)) {
    const bool udp = p.fields.protocol == IPPROTO_UDP;
    uint8_t* field = &frame[p.l4 + (udp ? 6 : 16)];
    Store16(field, 0);
    const uint16_t sum = ~Fold(OnesSum(frame.subspan(p.l4, p.l3_end - p.l4)) + PseudoHeaderSum(p));
    Store16(field, udp && sum == 0 ? 0xffff : sum);
  }
}

std::vector<Frame> Segment(FrameView frame, size_t header_bytes, size_t mss) {
  constexpr uint8_t kFinAndPush = 0x09;
  constexpr uint8_t kWindowReduced = 0x80;
  const Packet p(frame);
  if (p.fields.protocol != IPPROTO_TCP || p.l4 + 20 > header_bytes || mss == 0) return {};
  std::vector<Frame> segments;
  for (size_t at = header_bytes; at < frame.size(); at += mss) {
    const FrameView payload = frame.subspan(at, std::min(mss, frame.size() - at));
    Frame& one = segments.emplace_back(frame.begin(), frame.begin() + header_bytes);
    one.insert(one.end(), payload.begin(), payload.end());
    if (p.Has(Fields::kIpv4)) {
      Store16(&one[p.l3 + 2], one.size() - p.l3);
      Store16(&one[p.l3 + 4], Load16(&one[p.l3 + 4]) + segments.size() - 1);
    } else {
      Store16(&one[p.l3 + 4], one.size() - p.l3 - 40);
    }
    Store32(&one[p.l4 + 4], Load32(&one[p.l4 + 4]) + at - header_bytes);
    if (at > header_bytes) one[p.l4 + 13] &= ~kWindowReduced;
    if (at + mss < frame.size()) one[p.l4 + 13] &= ~kFinAndPush;
  }
  return segments;
}

uint16_t OnesSum(FrameView bytes) {
  // The sum commutes with byte swapping (RFC 1071), so native words will do.
  uint64_t low = 0;
  uint64_t high = 0;
  size_t i = 0;
  for (; i + 8 <= bytes.size(); i += 8) {
    const auto word = LoadRaw<uint64_t>(&bytes[i]);
    low += word & 0xffffffff;
    high += word >> 32;
  }
  for (; i + 2 <= bytes.size(); i += 2) low += LoadRaw<uint16_t>(&bytes[i]);
  if (i < bytes.size()) low += htobe16(bytes[i] << 8);
  return be16toh(Fold(low + high));
}

uint32_t FrameCheckSequence(FrameView frame) {
  uint32_t crc = ~0u;
  for (const uint8_t byte : frame) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

}  // namespace nicsim
