#include "daemon/dataplane/sealed_memory.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>

#include "base/text.h"

namespace nicd {
namespace {

using shm::Mapping;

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

void PreferNode(std::span<uint8_t> memory, uint32_t node) {
  std::array<uint64_t, 16> nodes = {};
  if (node >= nodes.size() * 64) return;
  nodes[node / 64] = uint64_t{1} << node % 64;
  syscall(SYS_mbind, memory.data(), memory.size(), MPOL_PREFERRED, nodes.data(),
          nodes.size() * 64 + 1, 0);
}

absl::StatusOr<SealedMemory> SealedMemory::Create(const char* name, uint64_t bytes,
                                                  const Options& options) {
  const auto failure = [bytes](int error = errno) {
    return SystemError(absl::StrCat("creating a pool of ", BytesText(bytes)), error);
  };
  SealedMemory memory = {.fd = shm::CreateRegion(name, bytes, options.huge_pages)};
  auto& [fd, mapping] = memory;
  if (!fd) return failure();
  mapping = Mapping::Of(fd.get(), bytes, Mapping::Access::kReadWrite, Mapping::Pages::kOnDemand);
  if (!mapping) return failure();
  if (options.numa_node) PreferNode({mapping.data(), mapping.size()}, *options.numa_node);
  madvise(mapping.data(), bytes, MADV_DONTDUMP);
  for (uint64_t at = 0; at < bytes; at += Mapping::kSliceBytes) {
    if (options.cancelled != nullptr && *options.cancelled) return ShuttingDown();
    if (!FaultIn(fd, mapping, at, std::min<uint64_t>(bytes - at, Mapping::kSliceBytes)))
      return failure();
  }
  if (!shm::SealRegion(fd.get())) return failure();
  if (options.huge_pages && !SealHolds(fd))
    return Refused("this kernel would let readers write to huge pages; upgrade to Linux 5.13");
  return memory;
}

}  // namespace nicd
