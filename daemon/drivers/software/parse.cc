#include "daemon/drivers/software/parse.h"

#include <netinet/in.h>

#include <bit>
#include <cstring>

#include "daemon/flow/rss.h"
#include "shm/descriptor.h"

namespace nicd::software {
namespace {

uint16_t Word(const uint8_t* at) { return at[0] << 8 | at[1]; }

[[gnu::always_inline]] inline void ParseTransport(const uint8_t* frame, uint32_t length,
                                                  uint32_t at, bool snapped, Parsed& parsed) {
  Key& key = parsed.key;
  parsed.payload_offset = at;
  const bool udp = key.protocol == IPPROTO_UDP;
  if (!udp && key.protocol != IPPROTO_TCP) return;
  if (at + (udp ? 8 : 20) > length && !(snapped && at + 4 <= length)) return;
  key.src_port = Word(frame + at);
  key.dst_port = Word(frame + at + 2);
  key.traits |= Key::kHasPorts;
  parsed.flags |= udp ? shm::kUdp : shm::kTcp;
}

void ParseIpv4(const uint8_t* frame, uint32_t length, uint32_t at, bool snapped, Parsed& parsed) {
  const uint8_t* ip = frame + at;
  if (at + 20 > length) return;
  const uint32_t header_bytes = (ip[0] & 0xf) * 4;
  if (ip[0] >> 4 != 4 || header_bytes < 20 || at + header_bytes > length) return;
  std::memcpy(parsed.key.src_ip.data(), ip + 12, 4);
  std::memcpy(parsed.key.dst_ip.data(), ip + 16, 4);
  parsed.key.protocol = ip[9];
  parsed.flags = shm::kIpv4;
  parsed.ip_offset = at;
  if ((Word(ip + 6) & 0x3fff) != 0) {  // More fragments, or an offset.
    parsed.flags |= shm::kFragment;
  } else {
    ParseTransport(frame, length, at + header_bytes, snapped, parsed);
  }
}

void ParseIpv6(const uint8_t* frame, uint32_t length, uint32_t at, bool snapped, Parsed& parsed) {
  if (at + 40 > length || frame[at] >> 4 != 6) return;
  std::memcpy(parsed.key.src_ip.data(), frame + at + 8, 16);
  std::memcpy(parsed.key.dst_ip.data(), frame + at + 24, 16);
  parsed.flags = shm::kIpv6;
  parsed.ip_offset = at;
  uint8_t& next = parsed.key.protocol = frame[at + 6];
  at += 40;
  for (uint32_t headers = 0; headers < kMaxExtensionHeaders && at + 8 <= length; ++headers) {
    if (next == IPPROTO_FRAGMENT) {
      next = frame[at];
      parsed.flags |= shm::kFragment;
      return;
    }
    if (next != IPPROTO_HOPOPTS && next != IPPROTO_ROUTING && next != IPPROTO_DSTOPTS) break;
    next = frame[at];
    at += 8 + 8 * frame[at + 1];
  }
  ParseTransport(frame, length, at, snapped, parsed);
}

}  // namespace

void Parse(const uint8_t* frame, uint32_t length, Parsed& parsed, bool snapped) {
  parsed = {};
  if (length < 14) return;
  Key& key = parsed.key;
  std::memcpy(key.dst_mac.data(), frame, 6);
  std::memcpy(key.src_mac.data(), frame + 6, 6);
  uint32_t at = 14;
  uint16_t type = Word(frame + 12);
  for (uint32_t tags = 0; IsVlanTag(type) && tags < kMaxVlanTags && at + 4 <= length; ++tags) {
    if (tags == 0) {
      key.vlan = Word(frame + at) & 0xfff;
      key.traits = Key::kTagged;
    }
    type = Word(frame + at + 2);
    at += 4;
  }
  key.ethertype = type;
  if (type == kEthertypeIpv4) {
    ParseIpv4(frame, length, at, snapped, parsed);
  } else if (type == kEthertypeIpv6) {
    ParseIpv6(frame, length, at, snapped, parsed);
  }
}

bool ParseInner(const uint8_t* frame, uint32_t length, const Parsed& outer, Parsed& inner,
                bool snapped) {
  constexpr uint16_t kEthernetInGre = 0x6558;
  constexpr uint16_t kGreOptions = 0xb000;  // A checksum, a key and a sequence number.
  constexpr uint16_t kGreRoutingOrVersion = 0x4007;
  uint32_t at = outer.payload_offset;
  uint16_t type = kEthernetInGre;
  if ((outer.flags & shm::kUdp) != 0 && outer.key.dst_port == kVxlanPort) {
    at += 16;
  } else if (outer.key.protocol == IPPROTO_GRE && at != 0 && at + 4 <= length &&
             (Word(frame + at) & kGreRoutingOrVersion) == 0) {
    type = Word(frame + at + 2);
    at += 4 + 4 * std::popcount(static_cast<uint16_t>(Word(frame + at) & kGreOptions));
  } else {
    return false;
  }
  if (at > length) return false;
  inner = {.key = {.ethertype = type}};
  if (type == kEthernetInGre) Parse(frame + at, length - at, inner, snapped);
  if (type == kEthertypeIpv4) ParseIpv4(frame + at, length - at, 0, snapped, inner);
  if (type == kEthertypeIpv6) ParseIpv6(frame + at, length - at, 0, snapped, inner);
  return inner.flags != 0;
}

}  // namespace nicd::software
