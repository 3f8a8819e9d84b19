// What receive and send queues have in common.
#pragma once

#include <cstdint>

#include "tools/nicsim/card/completion_queue.h"
#include "tools/nicsim/card/memory.h"

namespace nicsim {

enum class QueueState { kReset, kReady, kError };

// Why firmware would refuse to take a queue that it is told is in `named` to `wanted`, or null.
inline const char* FlawOfChange(QueueState actual, QueueState named, QueueState wanted) {
  if (named != actual) return "the queue is not in the state that the request names";
  if (actual == QueueState::kError && wanted == QueueState::kReady) {
    return "a queue in error must pass through RESET";
  }
  if (actual == QueueState::kReset && wanted == QueueState::kError) {
    return "a queue cannot go from RESET to ERR";
  }
  return nullptr;
}

struct WorkRing {
  uint32_t number;
  uint32_t user_index;
  uint32_t domain;
  Pages entries;
  uint32_t count;    // A power of two.
  uint32_t* record;  // This ring's word of the doorbell record.
  CompletionQueue* cq;
  const MemoryKeys* keys;
};

// What carries out a send queue's WQEs, where they are not Ethernet frames.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual bool MustWait(FrameView /*wqe*/) const { return false; }
  virtual Syndrome Execute(FrameView wqe) = 0;
};

}  // namespace nicsim
