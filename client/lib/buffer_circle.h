// Cuts a sender's buffers from a circle, and takes them back in the same order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace nicd::lib {

// A mark is a number of bytes that have been cut, over all laps.
class BufferCircle {
 public:
  static constexpr uint64_t kAlignment = 64;

  BufferCircle() = default;
  explicit BufferCircle(uint64_t bytes) : size_(bytes) {}

  uint64_t mark() const { return lap_ + next_; }
  bool IsFreeUpTo(uint64_t mark) const { return freed_ >= mark; }

  // Whether Cut may be called.
  bool Fits(uint64_t bytes) const { return bytes - 1 < limit_ - next_; }

  // The same, after looking at what has been freed and, if need be, beginning the next lap.
  bool MakeRoom(uint64_t bytes) {
    if (bytes - 1 >= size_) return false;
    if (next_ + RoundUp(bytes) > size_) {  // A buffer is in one piece.
      if (freed_ == mark()) freed_ = lap_ + size_;
      if (lap_ + RoundUp(bytes) > freed_) return false;
      lap_ += size_;
      next_ = 0;
    }
    limit_ = std::min(size_, freed_ + size_ - lap_);
    return Fits(bytes);
  }

  // Returns the offset.
  uint64_t Cut(uint64_t bytes) { return std::exchange(next_, next_ + RoundUp(bytes)); }

  // Frees all up to the offset `end`, in the last lap that had passed it at `mark`. Not all before
  // that mark is free yet, so it is in this lap or the last.
  void Free(uint64_t end, uint64_t mark) {
    const uint64_t offset = mark >= lap_ ? mark - lap_ : mark + size_ - lap_;
    const uint64_t behind = offset - RoundUp(end) + (RoundUp(end) > offset ? size_ : 0);
    if (freed_ + behind < mark) freed_ = mark - behind;
  }

 private:
  static uint64_t RoundUp(uint64_t bytes) { return (bytes + kAlignment - 1) & ~(kAlignment - 1); }

  uint64_t next_ = 0;  // These two are offsets, and what lies between them is free.
  uint64_t limit_ = 0;
  uint64_t lap_ = 0;  // These two are marks.
  uint64_t freed_ = 0;
  uint64_t size_ = 0;
};

}  // namespace nicd::lib
