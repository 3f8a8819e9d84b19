// What a driver hands its queue, and what is lost in between.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "daemon/dataplane/pool.h"

namespace nicd {

// Finished descriptors of whole packets that all lie in one block. They are in that block's table,
// where they directly follow its last burst.
struct Burst {
  static constexpr uint32_t kMaxDescriptors = 256;  // From a driver.

  const shm::Descriptor* descriptors;
  uint32_t count;
  uint32_t packets;
  uint64_t bytes;
  BlockId block;
};

// A number for each GapReason.
struct ByReason : std::array<uint64_t, shm::kGapReasons> {
  using array::operator[];
  uint64_t& operator[](shm::GapReason reason) { return (*this)[static_cast<size_t>(reason)]; }
  uint64_t operator[](shm::GapReason reason) const { return (*this)[static_cast<size_t>(reason)]; }
  uint64_t Sum() const { return std::accumulate(begin(), end(), uint64_t{0}); }
};

constexpr uint32_t BitOf(shm::GapReason reason) { return 1U << static_cast<uint32_t>(reason); }

// All that was lost between two packets.
struct Losses {
  void Add(shm::GapReason reason, uint64_t count) {
    reasons |= BitOf(reason);
    packets[reason] += count;
  }

  uint32_t reasons = 0;  // A bit for each.
  ByReason packets = {};
};

inline constexpr uint32_t kUncountedReasons = [] {
  uint32_t bits = 0;
  for (uint32_t i = 0; i < shm::kGapReasons; ++i)
    bits |= IsCounted(shm::GapReason{i}) ? 0 : 1U << i;
  return bits;
}();

// Calls `visit` with the reason of each bit.
inline void ForEachReason(uint32_t reasons, auto visit) {
  for (; reasons != 0; reasons &= reasons - 1)
    visit(static_cast<shm::GapReason>(std::countr_zero(reasons)));
}

}  // namespace nicd
