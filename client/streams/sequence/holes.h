// The latest ranges of places that are missing. Older ones are forgotten.
#pragma once

#include <algorithm>
#include <iterator>

#include "client/streams/sequence/place.h"

namespace nicd::streams {

struct Hole {
  Place begin;
  Place end;
  uint64_t lost = 0;
  uint64_t lost_in_nicd = 0;
};

class Holes {
 public:
  static constexpr size_t kRemembered = 1024;

  // The first hole that overlaps the range. It is valid until the next change.
  Hole* Find(Place begin, Place end) {
    Hole* const hole = After(begin);
    return hole != holes_ + size_ && hole->begin < end ? hole : nullptr;
  }
  Hole* Find(Place place) { return Find(place, {place.run, place.position, place.part + 1}); }

  void Insert(const Hole& hole) {
    if (size_ == std::size(holes_)) {
      std::copy(holes_ + kRemembered, holes_ + size_, holes_);
      size_ = kRemembered;
    }
    Hole* const at = After(hole.begin);
    std::copy_backward(at, holes_ + size_, holes_ + size_ + 1);
    *at = hole;
    ++size_;
  }

  void Erase(Hole* hole) { std::copy(hole + 1, holes_ + size_--, hole); }

 private:
  Hole* After(Place place) {
    return std::partition_point(holes_, holes_ + size_,
                                [place](const Hole& hole) { return hole.end <= place; });
  }

  Hole holes_[2 * kRemembered];  // In order. Half go at once, so that forgetting is cheap.
  size_t size_ = 0;
};

}  // namespace nicd::streams
