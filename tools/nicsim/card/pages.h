// A buffer as the card sees it: a list of equal pages, which need not be adjacent.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace nicsim {

using Pieces = std::vector<std::span<uint8_t>>;

class Pages {
 public:
  Pages() = default;
  explicit Pages(uint8_t* contiguous) : pages_{contiguous} {}
  // The buffer begins `start` bytes into the first page.
  Pages(std::vector<uint8_t*> pages, uint32_t log_size, uint64_t start)
      : pages_(std::move(pages)), log_size_(log_size), start_(start) {}

  // Enough for a ring's entries, which are aligned and so never cross a page.
  uint8_t* At(uint64_t offset) const {
    return pages_[(start_ + offset) >> log_size_] + ((start_ + offset) & mask());
  }

  Pages From(uint64_t offset) const { return {pages_, log_size_, start_ + offset}; }

  // Calls `visit` with each contiguous piece of a range, in order.
  template <typename Visit>
  void ForEach(uint64_t offset, uint64_t length, Visit visit) const {
    while (length > 0) {
      const uint64_t size = std::min(length, mask() - ((start_ + offset) & mask()) + 1);
      visit(std::span(At(offset), size));
      offset += size;
      length -= size;
    }
  }

 private:
  uint64_t mask() const { return (uint64_t{1} << log_size_) - 1; }

  std::vector<uint8_t*> pages_;
  uint32_t log_size_ = 63;
  uint64_t start_ = 0;
};

}  // namespace nicsim
