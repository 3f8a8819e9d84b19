// The memory that one successful attach gives: a lane for each queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "client/lib/fork.h"
#include "client/lib/heap.h"
#include "client/lib/lane.h"
#include "shm/attach.h"

namespace nicd::lib {

// Counted, because a nicd_pin may outlive the reader.
class Attachment {
 public:
  struct Unreference {
    void operator()(Attachment* attachment) const {
      // Acquire and release: every holder's last use comes before the unmapping.
      if (attachment->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) Delete(attachment);
    }
  };
  using Reference = std::unique_ptr<Attachment, Unreference>;

  ~Attachment() {
    if (generation_ == ForkWatch::Generation()) return;
    for (Lane& lane : lanes) lane.AbandonMappings();
  }

  Reference Share() {
    references_.fetch_add(1, std::memory_order_relaxed);
    return Reference(this);
  }

  // There is one lane, or else they are indexed by queue. Null if the entry is not among those that
  // their cursors have yet to pass.
  Lane* LaneOf(const nicd_entry& entry) const {
    const size_t index = lanes.size() == 1 ? 0 : entry.queue;
    return index < lanes.size() && lanes[index].Spans(entry.id) ? &lanes[index] : nullptr;
  }

  Array<Lane> lanes;
  shm::Verdict verdict;
  Reference older;  // From before a restart, while packets of it are held.

 private:
  std::atomic<uint32_t> references_ = 1;
  uint32_t generation_ = ForkWatch::Generation();
};

}  // namespace nicd::lib
