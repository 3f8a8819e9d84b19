// The presets' parsers. They are here so that the loops for steady streams can inline them.
#pragma once

#include <nicd/streams.h>

#include <algorithm>

#include "client/streams/sequence/bytes.h"

namespace nicd::streams {

// The library takes this as malformed once all of the payload is available.
inline constexpr int kNeedsMore = NICD_E_TRUNCATED;
inline constexpr int kMalformed = NICD_E_MALFORMED;

[[gnu::always_inline]] inline int DataAt(size_t offset, size_t end, nicd_header* header) {
  if (offset > end) return kMalformed;
  header->offset = offset;
  header->length = end - offset;
  return NICD_KIND_DATA;
}

// Messages that each follow a 16-bit length. A wrong count would skip later packets' messages, so
// one that is large enough to skip many is checked against them.
[[gnu::always_inline]] inline int MessagesAt(size_t offset, const uint8_t* bytes, size_t available,
                                             size_t length, uint16_t (*load)(const uint8_t*),
                                             nicd_header* header) {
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
[[gnu::always_inline]] inline int ParseMoldUdp64(void*, const uint8_t* bytes, size_t available,
                                                 size_t length, nicd_header* header) {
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
[[gnu::always_inline]] inline int ParseMdp3(void*, const uint8_t* bytes, size_t available,
                                            size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 12;
  if (available < kHeaderBytes) return kNeedsMore;
  header->number = Little<uint32_t>(bytes);
  return DataAt(kHeaderBytes, length, header);
}

// IEX-TP 1, as go-iex reads it.
[[gnu::always_inline]] inline int ParseIexTp(void*, const uint8_t* bytes, size_t available,
                                             size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 40;
  if (available < kHeaderBytes) return kNeedsMore;
  header->session = uint64_t{Little<uint32_t>(bytes + 4)} << 32 | Little<uint32_t>(bytes + 8);
  header->count = Little<uint16_t>(bytes + 14);
  header->number = Little<uint64_t>(bytes + 24);
  return MessagesAt(kHeaderBytes, bytes, available, length, Little<uint16_t>, header);
}

// RFC 3550, section 5. RFC 5761 lets RTCP share the port.
[[gnu::always_inline]] inline int ParseRtp(void*, const uint8_t* bytes, size_t available,
                                           size_t length, nicd_header* header) {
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
[[gnu::always_inline]] inline int ParseVita49(void*, const uint8_t* bytes, size_t available,
                                              size_t length, nicd_header* header) {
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
[[gnu::always_inline]] inline int ParseSpead(void*, const uint8_t* bytes, size_t available,
                                             size_t length, nicd_header* header) {
  enum Item { kHeap = 1, kHeapBytes, kOffset, kPayloadBytes, kStreamControl = 6 };
  constexpr uint64_t kAbsent = UINT64_MAX;
  constexpr uint64_t kStop = 2;
  if (available < 8) return kNeedsMore;
  if (Big16(bytes) != 0x5304 || bytes[2] == 0 || bytes[3] == 0 || bytes[2] + bytes[3] != 8)
    return kMalformed;
  const uint32_t value_bits = 8 * bytes[3];
  const size_t offset = 8 + 8 * size_t{Big16(bytes + 6)};
  if (available < offset) return kNeedsMore;
  const size_t items = (offset - 8) / 8;
  // The top bit marks an immediate value. Any other item gets an id that is too large.
  const auto item = [=](size_t index) __attribute__((always_inline)) {
    return Big64(bytes + 8 + 8 * index) ^ uint64_t { 1 } << 63;
  };
  const auto find = [=](uint64_t id) __attribute__((always_inline)) {
    for (size_t i = 0; i < items; ++i) {
      if (item(i) >> value_bits == id) return item(i) & LowBits(value_bits);
    }
    return kAbsent;
  };
  // spead2 sends these four first, and in order.
  const auto get = [=](uint64_t id) __attribute__((always_inline)) {
    const uint64_t value = items >= 4 ? item(id - 1) ^ id << value_bits : kAbsent;
    return value >> value_bits == 0 ? value : find(id);
  };
  const uint64_t heap = get(kHeap), stated = get(kHeapBytes), part = get(kOffset),
                 payload = get(kPayloadBytes);
  const uint64_t whole = stated == kAbsent ? 0 : stated;
  if (heap == kAbsent || payload > length - offset || (part | whole) > UINT32_MAX ||
      part + payload > stated)
    return kMalformed;
  header->number = heap;
  header->bits = value_bits;
  header->part = part;
  header->whole_bytes = whole;
  // A heap that only controls the stream is padded to one byte, which is no data.
  if (std::max(part + payload, whole) <= 1 && find(kStreamControl) != kAbsent) [[unlikely]] {
    header->whole_bytes = 0;
    header->flags =
        NICD_HEADER_LAST | (find(kStreamControl) == kStop ? NICD_HEADER_SESSION_END : 0);
    return DataAt(offset, offset, header);
  }
  return DataAt(offset, offset + payload, header);
}

// sls_detector_header, from slsDetectorPackage's udpheader.rst.
[[gnu::always_inline]] inline int ParseSls(void*, const uint8_t* bytes, size_t available,
                                           size_t length, nicd_header* header) {
  constexpr size_t kHeaderBytes = 48;
  if (available < kHeaderBytes) return kNeedsMore;
  header->number = Little<uint64_t>(bytes);
  header->part = Little<uint32_t>(bytes + 12);
  header->session = Little<uint16_t>(bytes + 32);
  return DataAt(kHeaderBytes, length, header);
}

// GigE Vision's stream protocol, as Aravis's arvgvspprivate.h has it.
[[gnu::always_inline]] inline int ParseGvsp(void*, const uint8_t* bytes, size_t available,
                                            size_t length, nicd_header* header) {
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

// Calls `use.template operator()<P>()`, where P is `parser` if that is one of `kKnown`, or else
// null.
template <nicd_parser... kKnown>
[[gnu::always_inline]] inline auto WithParser(nicd_parser parser, auto use) {
  decltype(use.template operator()<nullptr>()) result = {};
  if (!((parser == kKnown && (result = use.template operator()<kKnown>(), true)) || ...))
    result = use.template operator()<nullptr>();
  return result;
}

}  // namespace nicd::streams
