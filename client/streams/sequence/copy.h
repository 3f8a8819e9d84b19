// A packet kept after its entries have been released.
#pragma once

#include <nicd/streams.h>

#include <cstdlib>
#include <memory>

#include "client/streams/sequence/place.h"

namespace nicd::streams {

// One allocation, with the frame after the struct.
struct Copy {
  struct Free {
    void operator()(Copy* copy) const { free(copy); }
  };
  using Pointer = std::unique_ptr<Copy, Free>;

  // Null when memory is short.
  static Pointer Of(const nicd_event& event, Place place = {}) {
    const auto length = static_cast<uint32_t>(nicd_packet_length(event.packet));
    Pointer copy(static_cast<Copy*>(malloc(sizeof(Copy) + length)));
    if (!copy) return copy;
    auto* const frame = reinterpret_cast<uint8_t*>(copy.get() + 1);
    nicd_packet_copy(event.packet, 0, frame, length);
    *copy = {.event = event, .entry = *event.packet, .place = place};
    copy->entry.data = frame;
    copy->entry.length = length;
    copy->entry.flags &= ~NICD_MORE;
    copy->event.packet = &copy->entry;
    copy->event.data = frame + event.frame_offset;
    return copy;
  }

  size_t bytes() const { return sizeof(Copy) + entry.length; }

  nicd_event event;
  nicd_entry entry;
  Place place;
  uint64_t age = 0;  // For whoever keeps it.
  Copy* next = nullptr;
};

// Copies, first in and first out.
class CopyQueue {
 public:
  CopyQueue() = default;
  CopyQueue(const CopyQueue&) = delete;
  ~CopyQueue() { Clear(); }

  size_t size() const { return size_; }
  Copy* front() const { return front_; }

  void Push(Copy::Pointer copy) {
    copy->next = nullptr;
    Copy*& last = size_++ == 0 ? front_ : back_->next;
    back_ = last = copy.release();
  }
  Copy::Pointer Pop() {
    Copy::Pointer copy(front_);
    front_ = copy->next;
    --size_;
    return copy;
  }
  void Clear() {
    while (size_ != 0) Pop();
  }

 private:
  Copy* front_ = nullptr;
  Copy* back_ = nullptr;
  size_t size_ = 0;
};

}  // namespace nicd::streams
