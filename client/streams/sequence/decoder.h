// From a frame to its protocol's header and data.
#pragma once

#include "client/streams/sequence/bytes.h"
#include "client/streams/sequence/protocol.h"

namespace nicd::streams {

enum class Decoded { kOk, kMalformed, kIgnored };

// Holds no state, so several threads may share one.
class Decoder {
 public:
  explicit Decoder(const Protocol& protocol)
      : protocol_(protocol),
        parser_(protocol.parser != nullptr ? protocol.parser : Protocol::ParseFields),
        context_(protocol.parser != nullptr ? protocol.context : &protocol_),
        required_flags_(protocol.has(NICD_REQUIRE_CHECKSUM) ? NICD_L4_CHECKSUM_OK : 0),
        plain_(!protocol.has(NICD_HAS_PARTS | NICD_ONE_SESSION)) {}
  Decoder(const Decoder&) = delete;

  const Protocol& protocol() const { return protocol_; }

  // Fills all of `event` but its line.
  [[gnu::always_inline]] Decoded Decode(const nicd_entry* packet, nicd_event& event) const {
    event.packet = packet;
    event.lost = event.lost_in_nicd = event.skip = 0;
    const uint32_t length = PlainPayloadBytes(*packet);
    if (length == 0) [[unlikely]] {
      return DecodeAnyFrame(event);
    }
    const uint8_t* const payload = packet->data + kPlainHeaders;
    const int kind = Parse(payload, length, length, event.header);
    event.frame_offset = kPlainHeaders + event.header.offset;
    if (kind != NICD_KIND_DATA || !plain_ || !IsSound(event.header, length)) [[unlikely]] {
      const Decoded decoded = Check(kind, length, event);
      event.frame_offset = kPlainHeaders + event.header.offset;
      if (decoded != Decoded::kOk) return decoded;
    } else {
      event.kind = NICD_KIND_DATA;
    }
    event.data = payload + event.header.offset;
    return Decoded::kOk;
  }

  // Starts to fetch the headers of a packet that will be decoded soon.
  static void Prefetch(const nicd_entry& entry) {
    __builtin_prefetch(entry.data + 12);
    __builtin_prefetch(entry.data + 64);
  }

 private:
  static constexpr uint32_t kPlainHeaders = 42;

  // Nonzero only for a whole IPv4 datagram in one link, with no tag and no options.
  uint32_t PlainPayloadBytes(const nicd_entry& packet) const {
    if ((packet.flags & (NICD_MORE | required_flags_)) != required_flags_ ||
        packet.length < kPlainHeaders || packet.memory != NICD_MEMORY_HOST) {
      return 0;
    }
    const uint8_t* const frame = packet.data;
    const uint32_t ip_bytes = Big16(frame + 16);
    const bool plain = Big32(frame + 12) >> 8 == 0x080045 &&      // IPv4, of five words.
                       (Big32(frame + 20) & 0x3fff00ff) == 17 &&  // Unfragmented UDP.
                       Big16(frame + 38) + 20U == ip_bytes && ip_bytes >= 28 &&
                       ip_bytes + 14 <= packet.length;
    return plain ? ip_bytes - 28 : 0;
  }

  int Parse(const uint8_t* bytes, uint32_t available, uint32_t length, nicd_header& header) const {
    header = {.count = 1, .length = length, .bits = protocol_.number.bits};
    return parser_(context_, bytes, available, length, &header);
  }

  // A user's parser is not trusted to stay within the payload.
  static bool IsSound(const nicd_header& header, uint32_t length) {
    return uint64_t{header.offset} + header.length <= length && header.count != 0 &&
           header.bits - 2 <= 62;
  }

  Decoded DecodeAnyFrame(nicd_event& event) const;
  int ParseGathered(const nicd_entry* packet, const nicd_udp& udp, nicd_header& header) const;
  Decoded Check(int kind, uint32_t length, nicd_event& event) const;

  Protocol protocol_;
  const nicd_parser parser_;
  void* const context_;
  const uint32_t required_flags_;
  const bool plain_;  // A data packet needs no checks but IsSound.
};

}  // namespace nicd::streams
