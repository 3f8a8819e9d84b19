// What has come of one stream, and what is missing.
#pragma once

#include "client/streams/sequence/holes.h"
#include "client/streams/sequence/shape.h"
#include "client/streams/sequence/tally.h"

namespace nicd::streams {

class Ledger {
 public:
  Ledger(const Protocol& protocol, const Shape& shape)
      : shape_(shape), tally_(protocol.has(NICD_HAS_COUNT)) {}

  void Record(Place begin, Place end, const nicd_event& event) {
    if (IsAt(begin)) [[likely]] {
      top_ = end;
    } else {
      RecordOutOfOrder(begin, end, event);
    }
  }

  // Whether packets in order from `place` would need no more than SkipTo.
  bool IsAt(Place place) const { return place == top_ && !tally_.awaits_explaining(); }
  void SkipTo(Place place) { top_ = place; }

  Tally& tally() { return tally_; }
  Holes& holes() { return holes_; }

 private:
  void RecordOutOfOrder(Place begin, Place end, const nicd_event& event);
  void AddHole(Place begin, Place end, uint64_t lost_in_nicd);
  bool Fill(Place begin, Place end);

  const Shape& shape_;
  Place top_;        // The end of the highest packet,
  Place bottom_;     // and the beginning of the lowest in its run.
  Place other_top_;  // The same for the run before, since the stream may turn out to go on there.
  Place other_bottom_;
  Tally tally_;
  Holes holes_;
};

}  // namespace nicd::streams
