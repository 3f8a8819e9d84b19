// From a frame to its protocol's header and data.
#pragma once

#include <type_traits>

#include "client/streams/sequence/parsers.h"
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
        required_flags_(protocol.has(NICD_REQUIRE_CHECKSUM) ? NICD_L4_CHECKSUM_OK : 0) {}
  Decoder(const Decoder&) = delete;

  const Protocol& protocol() const { return protocol_; }

  // Fills all of `event` but its line.
  Decoded Decode(const nicd_entry* packet, nicd_event& event) const;

  // The quick way, for data in a frame with nothing unusual about it. Returns the UDP payload, or
  // null for Decode to deal with. The caller checks the session and the part. `kParser` is the
  // protocol's, or null.
  template <nicd_parser kParser>
  [[gnu::always_inline]] const uint8_t* DecodePlain(const nicd_entry& packet,
                                                    nicd_header& header) const {
    const uint32_t length = PlainPayloadBytes(packet);
    if (length == 0) return nullptr;
    const uint8_t* const payload = packet.data + kPlainHeaders;
    if constexpr (std::is_same_v<Parser<kParser>, Parser<nullptr>>) {
      const bool is_data = Parse(payload, length, length, header) == NICD_KIND_DATA;
      return is_data && IsSound(header, length) ? payload : nullptr;
    } else {
      header = {.count = 1, .length = length, .bits = protocol_.number.bits};
      return kParser(nullptr, payload, length, length, &header) == NICD_KIND_DATA ? payload
                                                                                  : nullptr;
    }
  }
  static constexpr uint32_t kPlainHeaders = 42;

  // Starts to fetch the headers of a packet that will be decoded soon. GCC would drop a call
  // that does nothing else, so it is always inlined.
  [[gnu::always_inline]] static void Prefetch(const nicd_entry& entry) {
    const auto frame = reinterpret_cast<uintptr_t>(entry.data);  // A notice's is null.
    __builtin_prefetch(reinterpret_cast<const void*>(frame + 12));
    __builtin_prefetch(reinterpret_cast<const void*>(frame + 64));
  }

 private:
  template <nicd_parser>
  struct Parser {};

  // Nonzero only for a whole IPv4 datagram in one link, with no tag and no options.
  [[gnu::always_inline]] uint32_t PlainPayloadBytes(const nicd_entry& packet) const {
    if ((packet.flags & (NICD_MORE | NICD_NOTICE | required_flags_)) != required_flags_ ||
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

  int ParseGathered(const nicd_entry* packet, const nicd_udp& udp, nicd_header& header) const;
  Decoded Check(int kind, uint32_t length, nicd_event& event) const;

  Protocol protocol_;
  const nicd_parser parser_;
  void* const context_;
  const uint32_t required_flags_;
};

}  // namespace nicd::streams
