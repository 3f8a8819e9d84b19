#include "daemon/dataplane/pool.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>

#include "daemon/util/text.h"

namespace nicd {
namespace {

using shm::Mapping;

// Only a preference: remote memory is better than no flow.
void PreferNode(const Mapping& mapping, uint32_t node) {
  std::array<uint64_t, 16> nodes = {};
  if (node >= nodes.size() * 64) return;
  nodes[node / 64] = uint64_t{1} << node % 64;
  syscall(SYS_mbind, mapping.data(), mapping.size(), MPOL_PREFERRED, nodes.data(),
          nodes.size() * 64 + 1, 0);
}

// False, with errno, on failure.
bool FaultIn(const shm::Fd& fd, const Mapping& mapping, uint64_t offset, uint64_t bytes) {
  if (madvise(mapping.data() + offset, bytes, MADV_POPULATE_WRITE) == 0) return true;
  // Linux before 5.14 lacks that advice. There, touching a page that cannot be had raises SIGBUS,
  // whereas fallocate fails.
  if (errno != EINVAL ||
      fallocate(fd.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    return false;
  }
  for (uint64_t at = offset; at < offset + bytes; at += 4096) mapping.data()[at] = 0;
  return true;
}

// Until 5.13, hugetlbfs accepted the seal against writing and ignored it (Linux's 22247efd822e).
bool SealHolds(const shm::Fd& fd) {
  return !Mapping::Of(fd.get(), shm::kHugePageBytes, Mapping::Access::kReadWrite,
                      Mapping::Pages::kOnDemand);
}

}  // namespace

absl::StatusOr<Pool> Pool::Create(uint64_t bytes, uint32_t block_bytes, const Options& options) {
  const auto failure = [bytes](int error = errno) {
    return SystemError(absl::StrCat("creating a pool of ", BytesText(bytes)), error);
  };
  Pool pool;
  pool.huge_pages_ = options.huge_pages;
  pool.fd_ = shm::CreateRegion("nicd-pool", bytes, options.huge_pages);
  if (!pool.fd_) return failure();
  pool.mapping_ =
      Mapping::Of(pool.fd(), bytes, Mapping::Access::kReadWrite, Mapping::Pages::kOnDemand);
  if (!pool.mapping_) return failure();
  if (options.numa_node) PreferNode(pool.mapping_, *options.numa_node);
  madvise(pool.data(), bytes, MADV_DONTDUMP);
  for (uint64_t at = 0; at < bytes; at += Mapping::kSliceBytes) {
    if (options.cancelled != nullptr && *options.cancelled) return ShuttingDown();
    if (!FaultIn(pool.fd_, pool.mapping_, at, std::min<uint64_t>(bytes - at, Mapping::kSliceBytes)))
      return failure();
  }
  if (!shm::SealRegion(pool.fd())) return failure();
  if (options.huge_pages && !SealHolds(pool.fd_))
    return Refused("this kernel would let readers write to huge pages; upgrade to Linux 5.13");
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
