// Copies of the packets that wait behind a gap, lowest first.
#pragma once

#include <algorithm>
#include <tuple>

#include "client/lib/heap.h"
#include "client/streams/sequence/copy.h"

namespace nicd::streams {

class Hold {
 public:
  struct Item {
    Place place;
    uint64_t serial;  // Of two with one place, the first to come goes first.
    int64_t since;
    Copy* copy;
  };

  Hold() = default;
  Hold(const Hold&) = delete;
  ~Hold() {
    for (const Item& item : heap_) Copy::Free()(item.copy);
  }

  bool empty() const { return heap_.size() == 0; }
  uint64_t bytes() const { return bytes_; }
  const Item& first() const { return *heap_.begin(); }

  // The top four levels of the heap.
  std::span<const Item> among_lowest() const {
    return {heap_.begin(), std::min<size_t>(heap_.size(), 15)};
  }

  // False when memory is short.
  [[nodiscard]] bool Push(const nicd_event& event, Place place, int64_t now) {
    Copy::Pointer copy = Copy::Of(event, place);
    if (!copy || !heap_.Reserve(1)) return false;
    bytes_ += copy->bytes();
    const Item item = {place, serial_++, now, copy.release()};
    heap_.Insert(heap_.end(), {&item, 1});
    std::ranges::push_heap(heap_, IsLater);
    return true;
  }

  Copy::Pointer Pop() {
    Copy::Pointer copy(first().copy);
    std::ranges::pop_heap(heap_, IsLater);
    heap_.Erase(heap_.end() - 1);
    bytes_ -= copy->bytes();
    return copy;
  }

 private:
  static bool IsLater(const Item& one, const Item& other) {
    return std::tie(one.place, one.serial) > std::tie(other.place, other.serial);
  }

  lib::List<Item> heap_;
  uint64_t bytes_ = 0;
  uint64_t serial_ = 0;
};

}  // namespace nicd::streams
