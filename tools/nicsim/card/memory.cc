#include "tools/nicsim/card/memory.h"

#include <cinttypes>

namespace nicsim {

uint32_t MemoryKeys::Add(const Region& region) {
  next_key_ += 0x100;
  regions_.emplace(next_key_, region);
  return next_key_;
}

uint8_t* MemoryKeys::ResolveRemote(uint32_t key, uint64_t address, uint64_t length, uint32_t domain,
                                   uint32_t access) const {
  const auto found = regions_.find(key);
  if (found == regions_.end()) return nullptr;
  const Region& region = found->second;
  const uint64_t offset = address - region.address;
  const bool allowed = region.domain == domain && (region.access & access) != 0 &&
                       offset <= region.length && length <= region.length - offset;
  return allowed ? region.memory + offset : nullptr;
}

uint8_t* MemoryKeys::Resolve(const DataSegment& segment, uint32_t domain, Access access,
                             uint32_t queue) const {
  const char* problem = "no memory region has this lkey";
  if (const auto found = regions_.find(segment.key); found != regions_.end()) {
    const Region& region = found->second;
    const uint64_t offset = segment.address - region.address;
    if (region.domain != domain) {
      problem = "the region belongs to another protection domain";
    } else if (access == Access::kWrite && !region.writable) {
      problem = "the region lacks IBV_ACCESS_LOCAL_WRITE";
    } else if (offset > region.length || segment.length > region.length - offset) {
      problem = segment.length >> 31 ? "a length of 0 means 2 GiB" : "it lies outside the region";
    } else {
      return region.memory + offset;
    }
  }
  violations_.Add("queue %u: segment of %u bytes at 0x%" PRIx64 " with lkey 0x%x: %s", queue,
                  segment.length, segment.address, segment.key, problem);
  return nullptr;
}

}  // namespace nicsim
