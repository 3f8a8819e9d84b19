// Which bytes of a chunk have come, where parts are placed by their offsets.
#pragma once

#include <algorithm>
#include <cstdint>

#include "client/lib/heap.h"

namespace nicd::streams {

class Extents {
 public:
  struct Extent {
    uint64_t begin;
    uint64_t end;
  };
  enum class Added { kNew, kOverlap, kNoRoom };

  // `most` bounds the memory that tiny scattered parts can take.
  Added Add(Extent extent, size_t most) {
    Extent* const after = list_.size() == 0 || list_.end()[-1].end <= extent.begin
                              ? list_.end()
                              : After(extent.begin);
    if (after != list_.end() && after->begin < extent.end) return Added::kOverlap;
    const bool joins_before = after != list_.begin() && after[-1].end == extent.begin;
    const bool joins_after = after != list_.end() && after->begin == extent.end;
    if (joins_before) {
      after[-1].end = joins_after ? after->end : extent.end;
      if (joins_after) list_.Erase(after);
    } else if (joins_after) {
      after->begin = extent.begin;
    } else {
      const ptrdiff_t index = after - list_.begin();
      if (list_.size() >= most || !list_.Reserve(1)) return Added::kNoRoom;
      list_.Insert(list_.begin() + index, {&extent, 1});
    }
    return Added::kNew;
  }

  void Clear() { list_.Clear(); }
  const Extent* begin() const { return list_.begin(); }
  const Extent* end() const { return list_.end(); }

 private:
  Extent* After(uint64_t offset) const {
    return std::partition_point(list_.begin(), list_.end(),
                                [offset](const Extent& extent) { return extent.end <= offset; });
  }

  lib::List<Extent> list_;  // In order, and none touches the next.
};

}  // namespace nicd::streams
