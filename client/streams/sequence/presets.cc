// The protocols that have a name. docs/streams.md lists each one's fields.
#include <strings.h>

#include "client/streams/abi.h"
#include "client/streams/sequence/bytes.h"

namespace nicd::streams {
namespace {

// The library takes this as malformed once all of the payload is available.
constexpr int kNeedsMore = NICD_E_TRUNCATED;
constexpr int kMalformed = NICD_E_MALFORMED;

int DataAt(size_t offset, size_t end, nicd_header* header) {
  if (offset > end) return kMalformed;
  header->offset = offset;
  header->length = end - offset;
  return NICD_KIND_DATA;
}

// Messages that each follow a 16-bit length. A wrong count would skip later packets' messages, so
// one that is large enough to skip many is checked against them.
int MessagesAt(size_t offset, const uint8_t* bytes, size_t available, size_t length,
               uint16_t (*load)(const uint8_t*), nicd_header* header) {
  constexpr uint32_t kMostUnchecked = 64;
  if (header->count == 0) return NICD_KIND_HEARTBEAT;
  size_t end = offset + 2 * size_t{header->count};
  if (header->count > kMostUnchecked) [[unlikely]] {
    end = offset;
    for (uint32_t i = 0; i < header->count; ++i) {
      if (end + 2 > available) return kNeedsMore;
      end += 2 + load(bytes + end);
    }
  }
  return end > length ? kMalformed : DataAt(offset, length, header);
}

// Nasdaq's MoldUDP64, as Wireshark's packet-moldudp64.c reads it.
int ParseMoldUdp64(void*, const uint8_t* bytes, size_t available, size_t length,
                   nicd_header* header) {
  constexpr size_t kHeaderBytes = 20;
  constexpr uint32_t kEndOfSession = 0xffff;
  if (available < kHeaderBytes) return kNeedsMore;
  // The session's ten characters are folded into eight bytes.
  header->session = Big64(bytes + 2) + Big16(bytes) * 0x9e3779b97f4a7c15;
  header->number = Big64(bytes + 10);
  header->count = Big16(bytes + 18);
  if (header->count == kEndOfSession) {
    header->flags = NICD_HEADER_SESSION_END;
    return NICD_KIND_HEARTBEAT;
  }
  return MessagesAt(kHeaderBytes, bytes, available, length, Big16, header);
}

// CME's MDP 3.0: a packet's number, and then the time of sending.
int ParseMdp3(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 12;
  if (available < kHeaderBytes) return kNeedsMore;
  header->number = Little<uint32_t>(bytes);
  return DataAt(kHeaderBytes, length, header);
}

// IEX-TP 1, as go-iex reads it.
int ParseIexTp(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 40;
  if (available < kHeaderBytes) return kNeedsMore;
  header->session = uint64_t{Little<uint32_t>(bytes + 4)} << 32 | Little<uint32_t>(bytes + 8);
  header->count = Little<uint16_t>(bytes + 14);
  header->number = Little<uint64_t>(bytes + 24);
  return MessagesAt(kHeaderBytes, bytes, available, length, Little<uint16_t>, header);
}

// RFC 3550, section 5. RFC 5761 lets RTCP share the port.
int ParseRtp(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  constexpr uint8_t kPadding = 0x20, kExtension = 0x10;
  if (available < 2) return kNeedsMore;
  if (bytes[0] >> 6 != 2) return kMalformed;
  if (bytes[1] >= 192 && bytes[1] <= 223) return NICD_KIND_OTHER;
  if (available < 12) return kNeedsMore;
  header->number = Big16(bytes + 2);
  header->session = Big32(bytes + 8);
  size_t offset = 12 + 4 * (bytes[0] & 0xf);
  if ((bytes[0] & kExtension) != 0) {
    if (available < offset + 4) return kNeedsMore;
    offset += 4 + 4 * size_t{Big16(bytes + offset + 2)};
  }
  if ((bytes[0] & kPadding) != 0) {
    if (available < length) return kNeedsMore;
    const size_t padding = bytes[length - 1];
    if (padding == 0 || padding > length) return kMalformed;
    length -= padding;
  }
  return DataAt(offset, length, header);
}

// VITA 49's signal data packets, of which DIFI's are one layout.
int ParseVita49(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  enum Fraction { kNone, kSamplesInSecond, kPicoseconds, kFreeRunning };
  if (available < 4) return kNeedsMore;
  const uint32_t word = Big32(bytes);
  const uint32_t type = word >> 28;
  const size_t size = 4 * size_t{word & 0xffff};
  if (type > 7 || size == 0 || size > length) return kMalformed;
  if (type > 1) return NICD_KIND_OTHER;
  const bool has_stream = type == 1, has_class = (word >> 27 & 1) != 0;
  const bool has_trailer = (word >> 26 & 1) != 0, has_seconds = (word >> 22 & 3) != 0;
  const uint32_t fraction = word >> 20 & 3;
  const size_t seconds_at = 4 + 4 * has_stream + 8 * has_class;
  const size_t fraction_at = seconds_at + 4 * has_seconds;
  const size_t offset = fraction_at + 8 * (fraction != kNone);
  if (available < offset) return kNeedsMore;
  header->number = word >> 16 & 0xf;
  if (has_stream) header->session = Big32(bytes + 4);
  if (fraction != kNone) {
    const uint32_t seconds = has_seconds ? Big32(bytes + seconds_at) : 0;
    header->flags = NICD_HEADER_TIME;
    header->time = Big64(bytes + fraction_at);
    if (fraction == kPicoseconds) header->time += seconds * uint64_t{1'000'000'000'000};
    if (fraction == kSamplesInSecond) header->time_base = seconds;
  }
  return DataAt(offset, size - 4 * has_trailer, header);
}

// SPEAD-64-*, as spead2's recv_packet.cpp reads it.
int ParseSpead(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  enum Item { kHeap = 1, kHeapBytes, kOffset, kPayloadBytes, kStreamControl = 6 };
  constexpr uint32_t kRequired = 1 << kHeap | 1 << kOffset | 1 << kPayloadBytes;
  constexpr uint64_t kStop = 2;
  if (available < 8) return kNeedsMore;
  if (Big16(bytes) != 0x5304 || bytes[2] == 0 || bytes[3] == 0 || bytes[2] + bytes[3] != 8)
    return kMalformed;
  const uint32_t value_bits = 8 * bytes[3];
  const size_t offset = 8 + 8 * size_t{Big16(bytes + 6)};
  if (available < offset) return kNeedsMore;
  uint64_t values[kStreamControl + 1] = {};
  uint32_t found = 0;
  for (size_t at = 8; at < offset; at += 8) {
    const uint64_t item = Big64(bytes + at);
    // The top bit marks an immediate value. Any other item gets an id that is too large.
    const uint64_t id = (item ^ uint64_t{1} << 63) >> value_bits;
    if (id > kStreamControl) continue;
    values[id] = item & LowBits(value_bits);
    found |= 1U << id;
  }
  const uint64_t end = values[kOffset] + values[kPayloadBytes];
  const uint64_t whole = values[kHeapBytes];
  if ((found & kRequired) != kRequired || values[kPayloadBytes] > length - offset ||
      std::max(end, whole) > UINT32_MAX || ((found & 1 << kHeapBytes) != 0 && end > whole)) {
    return kMalformed;
  }
  header->number = values[kHeap];
  header->bits = value_bits;
  header->part = values[kOffset];
  header->whole_bytes = whole;
  const bool controls = (found & 1 << kStreamControl) != 0;
  if (controls && values[kStreamControl] == kStop) header->flags = NICD_HEADER_SESSION_END;
  // A heap that only controls the stream is padded to one byte, which is no data.
  if (controls && std::max(end, whole) <= 1) {
    header->whole_bytes = 0;
    header->flags |= NICD_HEADER_LAST;
    return DataAt(offset, offset, header);
  }
  return DataAt(offset, offset + values[kPayloadBytes], header);
}

// sls_detector_header, from slsDetectorPackage's udpheader.rst.
int ParseSls(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 48;
  if (available < kHeaderBytes) return kNeedsMore;
  header->number = Little<uint64_t>(bytes);
  header->part = Little<uint32_t>(bytes + 12);
  header->session = Little<uint16_t>(bytes + 32);
  return DataAt(kHeaderBytes, length, header);
}

// GigE Vision's stream protocol, as Aravis's arvgvspprivate.h has it.
int ParseGvsp(void*, const uint8_t* bytes, size_t available, size_t length, nicd_header* header) {
  enum Content { kTrailer = 2, kPayload = 3 };
  constexpr uint8_t kError = 0x80, kExtendedIds = 0x80;
  if (available < 8) return kNeedsMore;
  const bool extended = (bytes[4] & kExtendedIds) != 0;
  const size_t offset = extended ? 20 : 8;
  if (available < offset) return kNeedsMore;
  const int content = bytes[4] & 0x7f;
  if ((bytes[0] & kError) != 0 || (content != kTrailer && content != kPayload))
    return NICD_KIND_OTHER;
  const uint32_t packet = extended ? Big32(bytes + 16) : Big32(bytes + 4) & 0xffffff;
  if (packet == 0) return kMalformed;  // That is the leader's.
  header->number = extended ? Big64(bytes + 8) : Big16(bytes + 2);
  header->bits = extended ? 64 : 16;
  header->part = packet - 1;
  return content == kTrailer ? NICD_KIND_TRAILER : DataAt(offset, length, header);
}

struct Preset {
  const char* name;
  nicd_parser parser;
  uint16_t bits;
  uint32_t flags;
  uint64_t longest_gap = 0;
};

// RFC 3550's MAX_DROPOUT. With 16 bits, half of all restarts look like a jump forward.
constexpr uint64_t kLongestDropout = 3000;
constexpr uint32_t kMessages = NICD_HAS_COUNT | NICD_HAS_SESSION | NICD_KNOWN_START;
constexpr Preset kPresets[] = {
    {"moldudp64", ParseMoldUdp64, 64, kMessages},
    {"mdp3", ParseMdp3, 32, NICD_WRAPS},
    {"iextp", ParseIexTp, 64, kMessages},
    {"rtp", ParseRtp, 16, NICD_WRAPS | NICD_HAS_SESSION, kLongestDropout},
    {"vita49", ParseVita49, 4, NICD_WRAPS | NICD_HAS_SESSION},
    {"spead", ParseSpead, 48, NICD_WRAPS | NICD_HAS_PARTS | NICD_PART_IS_OFFSET},
    {"sls", ParseSls, 64, NICD_HAS_PARTS | NICD_HAS_SESSION},
    {"gvsp", ParseGvsp, 16, NICD_WRAPS | NICD_SKIPS_ZERO | NICD_HAS_PARTS, kLongestDropout},
};

}  // namespace
}  // namespace nicd::streams

using nicd::streams::kPresets;

const char* nicd_protocol_name(uint32_t index) {
  return index < std::size(kPresets) ? kPresets[index].name : nullptr;
}

int nicd_get_protocol(const char* name, nicd_protocol* protocol, nicd_error* error) {
  using namespace nicd::streams;
  char message[sizeof error->message] = "there is no such protocol; choose from";
  for (const Preset& preset : kPresets) {
    if (name != nullptr && strcasecmp(name, preset.name) == 0) {
      const nicd_protocol found = {.flags = preset.flags,
                                   .parser = preset.parser,
                                   .number = {.bits = preset.bits},
                                   .first_number = 1,
                                   .longest_gap = preset.longest_gap};
      return WriteSized(found, protocol) == NICD_OK ? NICD_OK : Refuse(error, kBadSize);
    }
    const size_t used = strlen(message);
    snprintf(message + used, sizeof message - used, "%s %s", &preset == kPresets ? "" : ",",
             preset.name);
  }
  return Refuse(error, message);
}

int nicd_message_offset(const nicd_protocol* protocol, const nicd_event* event, uint32_t index) {
  using namespace nicd::streams;
  if (protocol == nullptr ||
      (protocol->parser != ParseMoldUdp64 && protocol->parser != ParseIexTp) || event == nullptr ||
      event->kind != NICD_KIND_DATA || index > event->header.count) {
    return NICD_E_ARGUMENT;
  }
  uint32_t offset = 0;
  for (uint8_t length[2] = {}; index != 0 && offset <= event->header.length; --index) {
    nicd_packet_copy(event->packet, event->frame_offset + offset, length, sizeof length);
    offset +=
        sizeof length + (protocol->parser == ParseIexTp ? Little<uint16_t>(length) : Big16(length));
  }
  return offset <= event->header.length ? static_cast<int>(offset) : NICD_E_MALFORMED;
}
