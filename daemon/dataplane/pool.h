// A queue's packet memory: a sealed memfd cut into reference-counted blocks.
#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "daemon/util/status.h"
#include "shm/region.h"

namespace nicd {

using BlockId = uint32_t;
inline constexpr BlockId kNoBlock = ~BlockId{0};

// A range of a client's dma-buf, which the daemon never maps.
struct DeviceRegion {
  int fd;
  uint64_t offset;
  uint64_t bytes;
};

// The counts live in private memory and belong to the queue's poller.
class Pool {
 public:
  struct Options {
    std::optional<uint32_t> numa_node;  // A preference.
    bool huge_pages = false;
    const std::atomic<bool>* cancelled = nullptr;
  };

  // Faults in every page, which is slow. The caller has made sure that there is the memory.
  static absl::StatusOr<Pool> Create(uint64_t bytes, uint32_t block_bytes, const Options& options);

  // Blocks that lie wholly in device memory: there is no fd() and no data().
  static Pool OnDevice(const DeviceRegion& region, uint32_t block_bytes);

  // For a pool of headers: block n's payloads are the nth of as many equal parts of `region`.
  void SetPayloads(const DeviceRegion& region) { device_ = region; }
  const std::optional<DeviceRegion>& device() const { return device_; }

  int fd() const { return fd_.get(); }
  uint8_t* data() const { return mapping_.data(); }
  uint64_t bytes() const { return mapping_.size(); }
  bool huge_pages() const { return huge_pages_; }
  std::set<uint32_t> NumaNodes() const;  // Those of a sample of its pages.
  uint32_t block_bytes() const { return block_bytes_; }
  uint32_t blocks() const { return references_.size(); }
  uint32_t free_blocks() const { return free_count_; }
  uint64_t OffsetOf(BlockId block) const { return uint64_t{block} * block_bytes_; }

  // The block freed last, which is the likeliest to be in cache, with one reference. Quotas see
  // to it that a driver within its share always finds one.
  BlockId Take() {
    assert(free_count_ > 0);
    const BlockId block = free_[--free_count_];
    references_[block] = 1;
    return block;
  }
  void Hold(BlockId block) { ++references_[block]; }
  void Drop(BlockId block) {
    assert(references_[block] > 0);
    if (--references_[block] == 0) free_[free_count_++] = block;
  }

 private:
  Pool() = default;
  void Cut(uint64_t bytes, uint32_t block_bytes);

  shm::Fd fd_;
  shm::Mapping mapping_;
  std::vector<uint16_t> references_;
  std::vector<BlockId> free_;
  uint32_t free_count_ = 0;
  uint32_t block_bytes_ = 0;
  bool huge_pages_ = false;
  std::optional<DeviceRegion> device_;
};

}  // namespace nicd
