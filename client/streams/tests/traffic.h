// Packets of each protocol, and entries that point to them.
#pragma once

#include <deque>
#include <nicd/streams.hpp>
#include <string>

#include "client/streams/sequence/bytes.h"
#include "client/streams/sequence/protocol.h"
#include "tests/support/frames.h"

namespace nicd::test {

inline void PutBig(Frame& to, uint64_t value, int bytes) {
  while (bytes-- != 0) to.push_back(value >> 8 * bytes);
}
inline void PutLittle(Frame& to, uint64_t value, int bytes) {
  for (; bytes-- != 0; value >>= 8) to.push_back(value);
}
inline Frame operator+(Frame header, const Frame& data) {
  header.insert(header.end(), data.begin(), data.end());
  return header;
}

inline Frame Data(uint64_t number, size_t bytes = 16) {
  Frame data(bytes);
  FillNumbered(data, number);
  return data;
}

inline Frame Rtp(uint64_t number, const Frame& data = {}, uint32_t source = 7) {
  Frame header = {0x80, 96};
  PutBig(header, number, 2);
  PutBig(header, source, 8);
  return header + data;
}

// Each message is its own number.
inline Frame Mold(uint64_t number, uint32_t count, char session = 'A') {
  Frame packet(10, session);
  PutBig(packet, number, 8);
  PutBig(packet, count, 2);
  for (uint32_t i = 0; i < count && count != 0xffff; ++i) {
    PutBig(packet, 8, 2);
    PutBig(packet, number + i, 8);
  }
  return packet;
}

inline Frame Sls(uint64_t frame, uint32_t part, const Frame& data = {}) {
  Frame header;
  PutLittle(header, frame, 12);
  PutLittle(header, part, 36);
  return header + data;
}

inline Frame Gvsp(uint16_t block, uint32_t packet, uint8_t content, const Frame& data = {}) {
  Frame header;
  PutBig(header, block, 4);
  PutBig(header, content << 24 | packet, 4);
  return header + data;
}

inline Frame Spead(uint64_t heap, uint32_t heap_bytes, uint32_t offset, const Frame& data) {
  Frame header = {0x53, 4, 2, 6, 0, 0, 0, 4};
  uint64_t id = 0x8000;
  for (const uint64_t value : {heap, uint64_t{heap_bytes}, uint64_t{offset}, data.size()})
    PutBig(header, ++id << 48 | value, 8);
  return header + data;
}

// A packet for each microsecond.
inline Frame Vita(uint64_t number, const Frame& data = Frame(4)) {
  Frame header;
  PutBig(header, 0x10600000 | number % 16 << 16 | (5 + data.size() / 4), 4);
  PutBig(header, 1, 4);
  PutBig(header, 1000 + number / 1'000'000, 4);
  PutBig(header, number % 1'000'000 * 1'000'000, 8);
  return header + data;
}

inline streams::Protocol Checked(const nicd_protocol& given) {
  streams::Protocol protocol;
  nicd_error error;
  detail::Check(protocol.Read(&given, &error), error);
  return protocol;
}

// What a reader would have received.
class Wire {
 public:
  struct How {
    uint16_t queue = 0;
    uint64_t nanoseconds = 0;
    uint32_t link_bytes = UINT32_MAX;
  };

  void Add(const Frame& payload) { Add(payload, {}); }
  void Add(const Frame& payload, How how) { AddFrame(builder_.With(payload), how); }

  // Each link has memory of its own, so that a sanitizer sees a read past one.
  void AddFrame(const Frame& frame, How how) {
    for (size_t at = 0; at < frame.size();) {
      const uint32_t length = std::min<size_t>(how.link_bytes, frame.size() - at);
      const Frame& link = links_.emplace_back(frame.begin() + at, frame.begin() + at + length);
      at += length;
      const int flags = NICD_TIME_VALID | (at < frame.size() ? NICD_MORE : 0);
      entries.push_back({.data = link.data(),
                         .nanoseconds = how.nanoseconds,
                         .length = length,
                         .flags = static_cast<uint16_t>(flags),
                         .queue = how.queue});
    }
  }
  void AddGap(uint64_t lost) { entries.push_back({.nanoseconds = lost, .flags = NICD_GAP}); }
  void AddEnd() { entries.push_back({.flags = NICD_END}); }

  std::vector<nicd_entry> entries;

 private:
  FrameBuilder builder_;
  std::deque<Frame> links_;
};

}  // namespace nicd::test
