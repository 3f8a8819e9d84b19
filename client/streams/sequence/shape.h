// How many parts a number has, which is what it takes to measure a gap.
#pragma once

#include <algorithm>

#include "client/streams/sequence/place.h"
#include "client/streams/sequence/protocol.h"

namespace nicd::streams {

class Shape {
 public:
  explicit Shape(const Protocol& protocol)
      : has_parts_(protocol.has(NICD_HAS_PARTS)),
        by_offset_(protocol.has(NICD_PART_IS_OFFSET)),
        given_(protocol.parts != 0),
        stated_(given_),
        size_(protocol.parts) {}

  // The place after a packet's.
  Place End(Place place, const nicd_event& event) const {
    if (!has_parts_) return {place.run, place.position + event.header.count};
    if ((event.header.flags & NICD_HEADER_LAST) != 0) return {place.run, place.position + 1};
    return {place.run, place.position, place.part + Span(event)};
  }

  // A part counts only if it closely follows another, so that a wild one teaches nothing.
  void Learn(const nicd_event& event) {
    if (!has_parts_ || given_) return;
    const nicd_header& header = event.header;
    const uint64_t end = header.part + Span(event);
    span_ = std::max(span_, Span(event));
    if (header.whole_bytes != 0 || event.kind == NICD_KIND_TRAILER) {
      stated_ = header.whole_bytes != 0;
      size_ = stated_ ? header.whole_bytes : end;
    } else if (end > size_ && header.part <= std::max(size_, last_end_) + kNearby * span_) {
      size_ = end;
    }
    last_end_ = end;
  }

  bool IsWild(const nicd_event& event) const {
    return has_parts_ && !stated_ && event.header.part > size_ + kNearby * span_;
  }

  // The messages or packets between two places of a run. Where parts are offsets, it takes the
  // packets to be as long as the longest so far.
  uint64_t Distance(Place from, Place to) const {
    if (to <= from) return 0;
    if (!has_parts_) return to.position - from.position;
    if (to.position == from.position) return Packets(to.part - from.part);
    const uint64_t each = std::max<uint64_t>(Packets(size_), 1);
    uint64_t tail = from.part == 0 ? each : Packets(size_ - std::min(size_, from.part));
    if (stated_) tail = std::max<uint64_t>(tail, 1);  // Its last part would have said so.
    return tail + (to.position - from.position - 1) * each + Packets(to.part);
  }

 private:
  static constexpr uint64_t kNearby = 4;

  uint64_t Span(const nicd_event& event) const {
    return by_offset_ ? event.header.length : event.kind == NICD_KIND_DATA;
  }
  uint64_t Packets(uint64_t parts) const { return (parts + span_ - 1) / span_; }

  const bool has_parts_;
  const bool by_offset_;
  const bool given_;
  bool stated_;    // By the user or by every packet, and so not a guess.
  uint64_t size_;  // In parts or bytes.
  uint64_t span_ = 1;
  uint64_t last_end_ = 0;
};

}  // namespace nicd::streams
