#include "client/streams/sequence/ledger.h"

namespace nicd::streams {

void Ledger::RecordOutOfOrder(Place begin, Place end, const nicd_event& event) {
  if (shape_.IsWild(event)) return;
  if (begin.run == other_top_.run) {
    std::swap(top_, other_top_);
    std::swap(bottom_, other_bottom_);
  } else if (begin.run > top_.run) {
    tally_.restarts += top_.run != 0;
    other_top_ = std::exchange(top_, begin);
    other_bottom_ = std::exchange(bottom_, begin);
  }
  if (begin >= top_) {
    AddHole(top_, begin, tally_.Explain(shape_.Distance(top_, begin)));
    top_ = end;
    return;
  }
  bool is_late = Fill(begin, end);
  if (begin.run == bottom_.run && begin < bottom_) {
    AddHole(end, bottom_, 0);
    bottom_ = begin;
    is_late = true;
  }
  if (end > top_) {
    top_ = end;
  } else if (event.kind == NICD_KIND_DATA) {
    ++(is_late ? tally_.late : tally_.repeated);
  }
}

void Ledger::AddHole(Place begin, Place end, uint64_t lost_in_nicd) {
  const uint64_t lost = shape_.Distance(begin, end);
  if (lost == 0) return;
  holes_.Insert({begin, end, lost, std::min(lost, lost_in_nicd)});
  tally_.lost += lost;
}

// Returns whether any of the range was missing.
bool Ledger::Fill(Place begin, Place end) {
  bool filled = false;
  while (Hole* const found = begin < end ? holes_.Find(begin, end) : nullptr) {
    const Hole hole = *found;
    holes_.Erase(found);
    tally_.lost -= hole.lost;
    AddHole(hole.begin, begin, hole.lost_in_nicd);
    AddHole(end, hole.end, hole.lost_in_nicd);
    filled = true;
  }
  return filled;
}

}  // namespace nicd::streams
