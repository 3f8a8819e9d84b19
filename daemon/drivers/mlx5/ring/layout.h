// How a receive mode cuts a pool into blocks, WQEs and strides.
#pragma once

#include <cstdint>

#include "shm/descriptor.h"

namespace nicd::mlx5 {

enum class RxMode { kStriding, kStridingScatter, kLegacy, kVerbs };

// The card fills strides in order, and a packet never leaves its WQE. In the striding modes it
// takes as many as it needs; in the others a stride is an entry of the scatter list, and each
// packet uses up a whole WQE. Counts of WQEs and blocks are powers of two.
struct Layout {
  RxMode mode = RxMode::kStriding;
  uint32_t stride_bytes = 0;
  uint32_t pitch = 0;  // From one stride to the next. Unless it is their size, long frames chain.
  uint32_t strides_per_wqe = 0;
  uint32_t wqes_per_block = 0;
  uint32_t posted_blocks = 0;
  // In a split, a legacy WQE has one stride, for the headers, then a buffer of this size in
  // region 1.
  uint32_t payload_bytes = 0;

  bool striding() const { return mode == RxMode::kStriding || mode == RxMode::kStridingScatter; }
  uint32_t strides_per_block() const { return strides_per_wqe * wqes_per_block; }
  uint32_t block_bytes() const { return strides_per_block() * pitch; }
  uint32_t descriptors_per_block() const {
    return strides_per_block() * (payload_bytes != 0 ? 2 : 1);
  }
  uint32_t wqes() const { return posted_blocks * wqes_per_block; }
  uint32_t segments_per_wqe() const {
    return mode == RxMode::kStriding ? 1 : strides_per_wqe + (payload_bytes != 0 ? 1 : 0);
  }
  uint32_t payload_block_bytes() const { return payload_bytes * wqes_per_block; }
  // With a CQ slot for each, the CQ cannot overrun.
  uint32_t most_completions() const { return wqes() * (striding() ? strides_per_wqe : 1); }
};

// Where decoding stands in the block that the card is filling.
struct BlockCursor {
  uint64_t offset = 0;              // The block's, in the pool.
  shm::Descriptor* next = nullptr;  // In its table.
  uint64_t bytes = 0;               // Of the packets that are decoded and not yet published.
  uint32_t stride = 0;              // The next that the card will fill.
};

}  // namespace nicd::mlx5
