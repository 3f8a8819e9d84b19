#include "client/streams/sequence/decoder.h"

#include <algorithm>

namespace nicd::streams {

Decoded Decoder::Decode(const nicd_entry* packet, nicd_event& event) const {
  event.packet = packet;
  event.lost = event.lost_in_nicd = event.skip = 0;
  nicd_udp udp;
  const int found = nicd_packet_udp(event.packet, &udp);
  if (found == NICD_E_NOT_UDP) return Decoded::kIgnored;
  if (found != NICD_OK || (event.packet->flags & required_flags_) != required_flags_)
    return Decoded::kMalformed;
  for (size_t i = 0; i < nicd_packet_links(event.packet); ++i) {
    if (event.packet[i].memory != NICD_MEMORY_HOST) return Decoded::kMalformed;
  }
  nicd_header& header = event.header;
  int kind = Parse(udp.data, udp.contiguous, udp.length, header);
  if (kind == NICD_E_TRUNCATED && udp.contiguous < udp.length)
    kind = ParseGathered(event.packet, udp, header);
  const Decoded decoded = Check(kind, udp.length, event);
  if (decoded != Decoded::kOk) return decoded;
  event.frame_offset = udp.offset + header.offset;
  event.data = header.offset + header.length <= udp.contiguous ? udp.data + header.offset : nullptr;
  return decoded;
}

// Most headers are short, so all of a chain is copied only for a parser that insists.
[[gnu::noinline]] int Decoder::ParseGathered(const nicd_entry* packet, const nicd_udp& udp,
                                             nicd_header& header) const {
  uint8_t bytes[UINT16_MAX];
  int kind = NICD_E_TRUNCATED;
  for (const uint32_t wanted : {std::min(udp.length, 256U), udp.length}) {
    if (kind != NICD_E_TRUNCATED || wanted <= udp.contiguous) continue;
    nicd_packet_copy(packet, udp.offset, bytes, wanted);
    kind = Parse(bytes, wanted, udp.length, header);
  }
  return kind;
}

// Also sets what follows from the kind and the protocol, so that later steps have fewer cases.
Decoded Decoder::Check(int kind, uint32_t length, nicd_event& event) const {
  nicd_header& header = event.header;
  if (kind < NICD_KIND_DATA || kind > NICD_KIND_TRAILER) return Decoded::kMalformed;
  event.kind = kind;
  if (kind == NICD_KIND_OTHER) {
    header = {.length = length};
    return Decoded::kOk;
  }
  if (kind != NICD_KIND_DATA) {
    header.offset = header.length = 0;
    header.count = 1;
  }
  if (!IsSound(header, length)) return Decoded::kMalformed;
  if (protocol_.has(NICD_ONE_SESSION) && header.session != protocol_.only_session)
    return Decoded::kIgnored;
  if (kind == NICD_KIND_HEARTBEAT) header.count = header.part = 0;
  if (!protocol_.has(NICD_HAS_PARTS) || kind == NICD_KIND_HEARTBEAT) return Decoded::kOk;

  header.count = 1;
  const bool by_offset = protocol_.has(NICD_PART_IS_OFFSET);
  const uint64_t end = uint64_t{header.part} + (by_offset ? header.length : kind == NICD_KIND_DATA);
  const uint64_t whole = by_offset ? header.whole_bytes : protocol_.parts;
  if (end > (whole != 0 ? whole : UINT32_MAX)) return Decoded::kMalformed;
  if (kind == NICD_KIND_TRAILER || (whole != 0 && end == whole)) header.flags |= NICD_HEADER_LAST;
  return Decoded::kOk;
}

}  // namespace nicd::streams
