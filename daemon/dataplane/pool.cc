#include "daemon/dataplane/pool.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <fstream>
#include <limits>

#include "daemon/util/text.h"

namespace nicd {
namespace {

using shm::Mapping;

std::optional<uint64_t> AvailableMemory() {
  std::ifstream meminfo("/proc/meminfo");
  std::string key;
  for (uint64_t kib = 0; meminfo >> key >> kib;) {
    if (key == "MemAvailable:") return kib << 10;
    meminfo.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

// Only a preference: remote memory is better than no flow.
void PreferNode(const Mapping& mapping, uint32_t node) {
  std::array<uint64_t, 16> nodes = {};
  if (node >= nodes.size() * 64) return;
  nodes[node / 64] = uint64_t{1} << node % 64;
  syscall(SYS_mbind, mapping.data(), mapping.size(), MPOL_PREFERRED, nodes.data(),
          nodes.size() * 64 + 1, 0);
}

// Returns an empty mapping, with errno, on failure.
Mapping MapAndFaultIn(const shm::Fd& fd, uint64_t bytes, std::optional<uint32_t> numa_node) {
  if (!fd) return {};
  Mapping mapping =
      Mapping::Of(fd.get(), bytes, Mapping::Access::kReadWrite, Mapping::Pages::kOnDemand);
  if (!mapping) return {};
  if (numa_node) PreferNode(mapping, *numa_node);
  madvise(mapping.data(), bytes, MADV_DONTDUMP);
  if (madvise(mapping.data(), bytes, MADV_POPULATE_WRITE) != 0) {
    if (errno != EINVAL) return {};
    // Kernels before 5.14 lack that advice.
    for (uint64_t at = 0; at < bytes; at += 4096) mapping.data()[at] = 0;
  }
  return mapping;
}

}  // namespace

absl::StatusOr<Pool> Pool::Create(uint64_t bytes, uint32_t block_bytes,
                                  std::optional<uint32_t> numa_node) {
  Pool pool;
  if (bytes % shm::kHugePageBytes == 0) {
    pool.fd_ = shm::CreateRegion("nicd-pool", bytes, /*huge=*/true);
    pool.mapping_ = MapAndFaultIn(pool.fd_, bytes, numa_node);
    pool.huge_pages_ = static_cast<bool>(pool.mapping_);
  }
  if (!pool.mapping_) {
    // Faulting in more than there is would end in the OOM killer instead of an error.
    if (const auto available = AvailableMemory(); available && bytes > *available) {
      return Exhausted("a pool of ", BytesText(bytes), " does not fit the ", BytesText(*available),
                       " of memory available; use a smaller --buffer");
    }
    pool.fd_ = shm::CreateRegion("nicd-pool", bytes);
    pool.mapping_ = MapAndFaultIn(pool.fd_, bytes, numa_node);
  }
  if (!pool.mapping_ || !shm::SealRegion(pool.fd_.get())) {
    const int error = errno;
    return SystemError(absl::StrCat("creating a pool of ", BytesText(bytes)), error);
  }
  pool.Cut(bytes, block_bytes);
  return pool;
}

Pool Pool::OnDevice(const DeviceRegion& region, uint32_t block_bytes) {
  Pool pool;
  pool.device_ = region;
  pool.Cut(region.bytes, block_bytes);
  return pool;
}

void Pool::Cut(uint64_t bytes, uint32_t block_bytes) {
  block_bytes_ = block_bytes;
  references_.resize(bytes / block_bytes);
  for (BlockId block = blocks(); block-- > 0;) free_.push_back(block);
  free_count_ = blocks();
}

}  // namespace nicd
