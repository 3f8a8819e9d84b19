#include "daemon/dataplane/pool.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <algorithm>

namespace nicd {

// A reader maps them apart, so they start on a page, of whatever size.
uint64_t Pool::TableOffset(uint64_t pool_bytes) {
  constexpr uint64_t kLargestPage = 64 << 10;
  return (pool_bytes + kLargestPage - 1) & ~(kLargestPage - 1);
}

// The tables share the packets' file, which saves each queue a descriptor. But they take no huge
// pages, since those are scarce and few tables are in use at once.
absl::StatusOr<Pool> Pool::Create(const Geometry& geometry, const Options& options) {
  Pool pool;
  pool.huge_pages_ = options.huge_pages;
  pool.bytes_ = geometry.bytes;
  const uint64_t offset = TableOffset(geometry.bytes);
  const uint64_t bytes = options.huge_pages ? geometry.bytes : offset + geometry.TableBytes();
  NICD_ASSIGN_OR_RETURN(pool.packets_, SealedMemory::Create("nicd-pool", bytes, options));
  if (!options.huge_pages) pool.tables_ = reinterpret_cast<shm::Descriptor*>(pool.data() + offset);
  NICD_RETURN_IF_ERROR(pool.Cut(geometry, options));
  return pool;
}

absl::StatusOr<Pool> Pool::OnDevice(const DeviceRegion& region, const Geometry& geometry,
                                    const Options& options) {
  Pool pool;
  pool.device_ = region;
  NICD_RETURN_IF_ERROR(pool.Cut(geometry, options));
  return pool;
}

absl::Status Pool::Cut(const Geometry& geometry, Options options) {
  if (tables_ == nullptr) {
    options.huge_pages = false;
    NICD_ASSIGN_OR_RETURN(table_memory_,
                          SealedMemory::Create("nicd-tables", geometry.TableBytes(), options));
    tables_ = reinterpret_cast<shm::Descriptor*>(table_memory_.mapping.data());
  }
  block_bytes_ = geometry.block_bytes;
  descriptors_per_block_ = geometry.descriptors_per_block;
  blocks_.resize(geometry.bytes / block_bytes_);
  for (BlockId block = blocks(); block-- > 0;) free_.push_back(block);
  // Drivers prefetch past the end of a table, so those that are used first have idle neighbours.
  free_tables_ = free_;
  std::ranges::stable_partition(free_tables_, [](uint32_t table) { return table % 2 != 0; });
  free_table_count_ = free_count_ = blocks();
  return absl::OkStatus();
}

std::set<uint32_t> Pool::NumaNodes() const {
  constexpr uint64_t kMostSamples = 256;
  const uint64_t step = std::max<uint64_t>(shm::kHugePageBytes, bytes() / kMostSamples);
  std::set<uint32_t> nodes;
  for (uint64_t at = 0; at < bytes(); at += step) {
    int node = 0;
    if (syscall(SYS_get_mempolicy, &node, nullptr, 0, data() + at, MPOL_F_NODE | MPOL_F_ADDR) == 0)
      nodes.insert(node);
  }
  return nodes;
}

}  // namespace nicd
