// What receive and send queues have in common.
#pragma once

#include <cstdint>

#include "tools/nicsim/card/completion_queue.h"
#include "tools/nicsim/card/memory.h"

namespace nicsim {

enum class QueueState { kReset, kReady, kError };

struct WorkRing {
  uint32_t number;
  uint32_t user_index;
  uint32_t domain;
  const uint8_t* entries;
  uint32_t count;    // A power of two.
  uint32_t* record;  // This ring's word of the doorbell record.
  CompletionQueue* cq;
  const MemoryKeys* keys;
};

}  // namespace nicsim
