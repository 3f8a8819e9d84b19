// The memory that one successful attach gives: a view for each queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "client/lib/fork.h"
#include "client/lib/heap.h"
#include "client/lib/queue_view.h"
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
    for (QueueView& view : views) view.AbandonMappings();
  }

  Reference Share() {
    references_.fetch_add(1, std::memory_order_relaxed);
    return Reference(this);
  }

  // There is one view, or else they are indexed by queue. Null if the entry is not among those that
  // their cursors have yet to pass.
  QueueView* ViewOf(const nicd_entry& entry) const {
    const size_t index = views.size() == 1 ? 0 : entry.queue;
    return index < views.size() && views[index].Spans(entry.id) ? &views[index] : nullptr;
  }

  Array<QueueView> views;
  shm::AttachReply reply;
  Reference older;  // From before a restart, while packets of it are held.

 private:
  std::atomic<uint32_t> references_ = 1;
  uint32_t generation_ = ForkWatch::Generation();
};

}  // namespace nicd::lib
