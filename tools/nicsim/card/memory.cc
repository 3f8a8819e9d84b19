#include "tools/nicsim/card/memory.h"

#include <infiniband/verbs.h>

#include <cinttypes>

namespace nicsim {

void Extent::AppendTo(Pieces& pieces) const {
  pages->ForEach(offset, length, [&](std::span<uint8_t> piece) { pieces.push_back(piece); });
}

void Extent::AppendTo(Frame& frame) const {
  pages->ForEach(offset, length,
                 [&](FrameView piece) { frame.insert(frame.end(), piece.begin(), piece.end()); });
}

void Extent::Write(uint64_t at, FrameView bytes) const {
  pages->ForEach(offset + at, bytes.size(), [&](std::span<uint8_t> piece) {
    std::memcpy(piece.data(), bytes.data(), piece.size());
    bytes = bytes.subspan(piece.size());
  });
}

void MemoryKeys::MoveDmabufs() {
  for (auto& [key, region] : regions_) region.moved |= region.movable;
}

std::optional<Extent> MemoryKeys::ResolveRemote(uint32_t key, uint64_t address, uint64_t length,
                                                uint32_t domain, uint32_t access) const {
  const auto found = regions_.find(key);
  if (found == regions_.end() || found->second.moved) return std::nullopt;
  const Region& region = found->second;
  const uint64_t offset = address - region.address;
  const bool allowed = region.domain == domain && (region.access & access) != 0 &&
                       offset <= region.length && length <= region.length - offset;
  return allowed ? std::optional(Extent{&region.memory, offset, length}) : std::nullopt;
}

std::optional<Extent> MemoryKeys::Resolve(const DataSegment& segment, uint32_t domain,
                                          Access access, uint32_t queue) const {
  const char* problem = "no memory region has this lkey";
  if (const auto found = regions_.find(segment.key); found != regions_.end()) {
    const Region& region = found->second;
    const uint64_t offset = segment.address - region.address;
    if (region.moved) return std::nullopt;
    if (region.domain != domain && domain != kAnyDomain) {
      problem = "the region belongs to another protection domain";
    } else if (access == Access::kWrite && !(region.access & IBV_ACCESS_LOCAL_WRITE)) {
      problem = "the region lacks IBV_ACCESS_LOCAL_WRITE";
    } else if (offset > region.length || segment.length > region.length - offset) {
      problem = segment.length >> 31 ? "a length of 0 means 2 GiB" : "it lies outside the region";
    } else {
      return Extent{&region.memory, offset, segment.length};
    }
  }
  violations_.Add("queue %u: segment of %u bytes at 0x%" PRIx64 " with lkey 0x%x: %s", queue,
                  segment.length, segment.address, segment.key, problem);
  return std::nullopt;
}

}  // namespace nicsim
