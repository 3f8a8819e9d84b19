// Decoding eight completions at a time with AVX2, for the contiguous striding mode.
//
// It takes only runs of ordinary packets whose counts add up, and stops at anything else: a filler,
// an error, a title, a stale clock. The scalar code deals with those, so it alone defines what
// happens.
#pragma once

#include <cstdint>

#include "daemon/drivers/mlx5/ring/completion_ring.h"
#include "daemon/drivers/mlx5/ring/device_clock.h"
#include "daemon/drivers/mlx5/ring/layout.h"

namespace nicd::mlx5 {

inline constexpr uint32_t kVectorWidth = 8;

// Whether this processor can run it.
bool HasVectorDecoder();

class VectorDecoder {
 public:
  // `salt` is that of RuleTags.
  VectorDecoder(const Layout& layout, const DeviceClock& clock, uint32_t salt);

  // After the clock has moved its line.
  void Follow(const DeviceClock& clock);

  // Each advances `cq` and `cursor` past what it decodes. It may write to all of the `most`
  // descriptors at the cursor.

  // Full CQEs.
  void DecodeCqes(CompletionRing& cq, BlockCursor& cursor, uint32_t most) const;

  // Whole arrays of a compressed block, of which the first is `ahead` slots on.
  void DecodeMinis(CompletionRing& cq, BlockCursor& cursor, uint32_t most, uint32_t ahead,
                   const shm::Descriptor& shared) const;

  // Operands, spread over a vector beforehand. Building them would cost a short burst as much as
  // decoding it.
  struct alignas(32) Constants {
    using Words = std::array<uint32_t, 8>;
    using Pairs = std::array<uint64_t, 4>;

    Words strides, log_stride_bytes, salt, time_flag;
    Words ticks_high, ticks_low, fresh_ticks, multiplier;
    Pairs fraction, shift, nanoseconds;
  };

 private:
  Constants constants_;
};

}  // namespace nicd::mlx5
