// A queue's packet memory, cut into reference-counted blocks, and the tables of their descriptors.
#pragma once

#include <cassert>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "daemon/dataplane/sealed_memory.h"
#include "shm/descriptor.h"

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
  using Options = SealedMemory::Options;

  struct Geometry {
    uint64_t bytes;
    uint32_t block_bytes;
    uint32_t descriptors_per_block;

    uint64_t TableBytes() const {
      return bytes / block_bytes * descriptors_per_block * sizeof(shm::Descriptor);
    }
  };

  // Faults in every page, which is slow. The caller has made sure that there is the memory.
  static absl::StatusOr<Pool> Create(const Geometry& geometry, const Options& options);

  // Blocks that lie wholly in device memory: there is no fd() and no data().
  static absl::StatusOr<Pool> OnDevice(const DeviceRegion& region, const Geometry& geometry,
                                       const Options& options);

  // For a pool of headers: block n's payloads are the nth of as many equal parts of `region`.
  void SetPayloads(const DeviceRegion& region) { device_ = region; }
  const std::optional<DeviceRegion>& device() const { return device_; }

  int fd() const { return packets_.fd.get(); }
  uint8_t* data() const { return packets_.mapping.data(); }
  uint64_t bytes() const { return bytes_; }
  shm::Descriptor* tables() const { return tables_; }
  int table_fd() const { return table_memory_.fd ? table_memory_.fd.get() : fd(); }
  uint64_t table_offset() const { return table_memory_.fd ? 0 : TableOffset(bytes_); }
  uint64_t table_bytes() const {
    return uint64_t{blocks()} * descriptors_per_block_ * sizeof(shm::Descriptor);
  }
  bool huge_pages() const { return huge_pages_; }
  std::set<uint32_t> NumaNodes() const;  // Those of a sample of its pages.
  uint32_t block_bytes() const { return block_bytes_; }
  uint32_t descriptors_per_block() const { return descriptors_per_block_; }
  uint32_t blocks() const { return blocks_.size(); }
  uint32_t free_blocks() const { return free_count_; }
  uint32_t only_kept_blocks() const { return only_kept_count_; }  // They can be freed at will.
  uint64_t OffsetOf(BlockId block) const { return uint64_t{block} * block_bytes_; }

  // The block freed last, which is the likeliest to be in cache, with one reference. Drivers use
  // Queue::TakeBlock, which sees to it that there is one.
  BlockId Take() {
    assert(free_count_ > 0);
    const BlockId block = free_[--free_count_];
    blocks_[block] = {.references = 1};
    return block;
  }

  // Gives a block the table that its descriptors go into, in order, and that is freed with it. A
  // driver asks only when the block's turn comes, so that of all the blocks posted to a card only
  // the last few have tables, and those stay in cache.
  std::span<shm::Descriptor> OpenTable(BlockId block) {
    assert(blocks_[block].table == kNoTable);
    const uint32_t table = blocks_[block].table = free_tables_[--free_table_count_];
    return {tables() + uint64_t{table} * descriptors_per_block_, descriptors_per_block_};
  }

  // For the driver and for readers.
  void Hold(BlockId block) { only_kept_count_ -= blocks_[block].references++ == 0; }
  void Drop(BlockId block) {
    assert(blocks_[block].references > 0);
    if (--blocks_[block].references != 0) return;
    if (blocks_[block].keeps == 0) return Free(block);
    ++only_kept_count_;
  }

  // For the history, which keeps a block once for each span, starting while the driver holds it.
  void Keep(BlockId block) { ++blocks_[block].keeps; }
  void Forget(BlockId block) {
    if (--blocks_[block].keeps != 0 || blocks_[block].references != 0) return;
    --only_kept_count_;
    Free(block);
  }

 private:
  static constexpr uint32_t kNoTable = ~uint32_t{0};

  struct Block {
    uint32_t references = 0;
    uint32_t keeps = 0;
    uint32_t table = kNoTable;
  };

  Pool() = default;
  void Free(BlockId block) {
    free_[free_count_++] = block;
    if (const uint32_t table = blocks_[block].table; table != kNoTable)
      free_tables_[free_table_count_++] = table;
  }
  static uint64_t TableOffset(uint64_t pool_bytes);
  absl::Status Cut(const Geometry& geometry, Options options);

  std::vector<Block> blocks_;
  std::vector<BlockId> free_;
  std::vector<uint32_t> free_tables_;
  uint32_t free_count_ = 0;
  uint32_t only_kept_count_ = 0;
  uint32_t free_table_count_ = 0;
  uint32_t descriptors_per_block_ = 0;
  uint32_t block_bytes_ = 0;
  shm::Descriptor* tables_ = nullptr;
  uint64_t bytes_ = 0;
  SealedMemory packets_;
  SealedMemory table_memory_;  // Empty where the tables follow the packets.
  bool huge_pages_ = false;
  std::optional<DeviceRegion> device_;
};

}  // namespace nicd
