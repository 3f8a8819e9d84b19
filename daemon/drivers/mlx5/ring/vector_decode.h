// Decoding eight completions at a time with AVX2, for the contiguous striding mode.
//
// These take only runs of ordinary packets whose counts add up, and stop at
// anything else: a filler, an error, a title, a stale clock. The scalar code deals with
// those, so it alone defines what happens.
#pragma once

#include <cstdint>

#include "daemon/drivers/mlx5/ring/completion_ring.h"
#include "daemon/drivers/mlx5/ring/device_clock.h"

namespace nicd::mlx5 {

inline constexpr uint32_t kVectorWidth = 8;

// Whether this processor can run them.
bool HasVectorDecoder();

// Where decoding stands in the WQE that the card is filling.
struct StrideCursor {
  uint64_t wqe_offset;  // In the pool.
  uint32_t log_stride_bytes;
  uint32_t strides;  // In the WQE.
  uint32_t stride;   // The next. Advanced.
  uint64_t bytes;    // Of the packets decoded. Advanced.
};

// Each returns how many descriptors it made, and advances `cq` past them. It may write to all of
// the `most` at `out`.

// Full CQEs. With `invalidate` it marks their slots as read. `salt` is that of RuleTags.
uint32_t DecodeCqes(CompletionRing& cq, const DeviceClock& clock, bool invalidate, uint32_t salt,
                    StrideCursor& cursor, shm::Descriptor* out, uint32_t most);

// Whole arrays of a compressed block, of which the first is `ahead` slots on.
uint32_t DecodeMinis(CompletionRing& cq, uint32_t ahead, const shm::Descriptor& shared,
                     StrideCursor& cursor, shm::Descriptor* out, uint32_t most);

}  // namespace nicd::mlx5
