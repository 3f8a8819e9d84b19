#include "client/udp/wire/datagram.h"

#include "client/udp/wire/bytes.h"

namespace nicd::udp {
namespace {

constexpr uint32_t kUntaggedHeaderBytes = 14;
constexpr uint16_t kVxlanPort = 4789;
constexpr uint16_t kChecked = NICD_IP_CHECKSUM_OK | NICD_L4_CHECKSUM_OK;

nicd_entry EntryFor(std::span<const uint8_t> frame, uint16_t flags) {
  return {.data = frame.data(), .length = static_cast<uint32_t>(frame.size()), .flags = flags};
}

}  // namespace

bool Decoder::Decode(const nicd_entry* first, Datagram& datagram) {
  nicd_entry whole;
  if ((first->flags & NICD_MORE) != 0) [[unlikely]] {
    gathered_.resize(nicd_packet_length(first));
    nicd_packet_copy(first, 0, gathered_.data(), gathered_.size());
    whole = EntryFor(gathered_, first->flags & kChecked);
    first = &whole;
  }
  nicd_udp udp;
  int status = nicd_packet_udp(first, &udp);
  if (status == NICD_E_FRAGMENT) [[unlikely]] {
    whole = EntryFor(fragments_.Add({first->data, first->length}), NICD_IP_CHECKSUM_OK);
    status = nicd_packet_udp(first = &whole, &udp);
  }
  // One that is cut short still says whose loss it is.
  if (status != NICD_OK && udp.offset == 0) return false;

  const uint8_t* const ip = datagram.ip = first->data + udp.ip_offset;
  datagram.frame = first->data;
  datagram.payload = first->data + udp.offset;
  datagram.udp = datagram.payload - 8;
  datagram.vlan =
      udp.ip_offset > kUntaggedHeaderBytes ? Load16(first->data + kUntaggedHeaderBytes) & 0xfff : 0;
  // A flow that hashes inside tunnels has the inner packet's flags.
  datagram.flags = status != NICD_OK                    ? NICD_TRUNCATED
                   : udp.destination_port == kVxlanPort ? 0
                                                        : first->flags & kChecked;
  Envelope& envelope = datagram.envelope;
  envelope.length = udp.length;
  if (udp.ip_version == 4) {
    envelope.source = {Address::Of(ip + 12, /*ipv4=*/true), udp.source_port};
    envelope.destination = {Address::Of(ip + 16, /*ipv4=*/true), udp.destination_port};
    envelope.hop_limit = ip[8];
    envelope.traffic_class = ip[1];
    // No host has a group's or the broadcast address.
    return ip[12] >> 4 != 0xe && memcmp(ip + 12, "\xff\xff\xff\xff", 4) != 0;
  }
  envelope.source = {Address::Of(ip + 8, /*ipv4=*/false), udp.source_port};
  envelope.destination = {Address::Of(ip + 24, /*ipv4=*/false), udp.destination_port};
  envelope.hop_limit = ip[7];
  envelope.traffic_class = static_cast<uint8_t>(Load16(ip) >> 4);
  return ip[8] != 0xff && !envelope.source.address.is_ipv4() &&
         !envelope.destination.address.is_ipv4();
}

bool IsIntact(const Datagram& datagram, bool may_be_unfinished) {
  const uint8_t* const ip = datagram.ip;
  const bool ipv4 = ip[0] >> 4 == 4;
  if ((datagram.flags & NICD_TRUNCATED) != 0) return false;
  if (ipv4 && (datagram.flags & NICD_IP_CHECKSUM_OK) == 0 && !IsIntactIpv4(ip)) return false;
  uint16_t given = 0;
  memcpy(&given, datagram.udp + 6, sizeof given);
  if (given == 0) return ipv4;  // Only there may a sender leave it out.
  if ((datagram.flags & NICD_L4_CHECKSUM_OK) != 0) return true;
  const uint64_t pseudo_header = (ipv4 ? Sum(ip + 12, 8) : Sum(ip + 8, 32)) + htons(IPPROTO_UDP) +
                                 htons(datagram.envelope.length + 8);
  return Fold(pseudo_header + Sum(datagram.udp, datagram.envelope.length + 8)) == 0xffff ||
         (may_be_unfinished && given == Fold(pseudo_header));
}

}  // namespace nicd::udp
