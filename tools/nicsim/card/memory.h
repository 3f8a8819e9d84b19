// Memory keys: all the card knows about where it may read and write.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "tools/nicsim/card/bytes.h"
#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/card/pages.h"

namespace nicsim {

// A WQE's pointer to a buffer.
struct DataSegment {
  static constexpr size_t kSize = 16;
  static constexpr uint32_t kEndOfList = 0x100;

  explicit DataSegment(const uint8_t* bytes)
      : length(Load32(bytes) & 0x7fffffff), key(Load32(bytes + 4)), address(Load64(bytes + 8)) {
    if (length == 0) length = 1u << 31;
  }

  uint32_t length;
  uint32_t key;
  uint64_t address;
};

struct Region {
  uint32_t domain;
  uint64_t address;  // As WQEs name it.
  uint64_t length;
  Pages memory;
  uint32_t access;       // Of enum ibv_access_flags.
  bool movable = false;  // A dma-buf, which its exporter may take away.
  bool moved = false;
};

// A range of a region that a request may use.
struct Extent {
  void AppendTo(Pieces& pieces) const;
  void AppendTo(Frame& frame) const;
  void Write(uint64_t at, FrameView bytes) const;

  const Pages* pages;
  uint64_t offset;
  uint64_t length;
};

class MemoryKeys {
 public:
  enum class Access { kRead, kWrite };
  static constexpr uint32_t kAnyDomain = UINT32_MAX;

  explicit MemoryKeys(ViolationLog& violations) : violations_(violations) {}

  void Put(uint32_t key, Region region) { regions_.insert_or_assign(key, std::move(region)); }
  void Remove(uint32_t key) { regions_.erase(key); }

  // Every dma-buf loses its pages. The program is not to blame for the errors that follow.
  void MoveDmabufs();

  // Returns the segment's memory, or records why `queue` may not use it and returns nothing.
  std::optional<Extent> Resolve(const DataSegment& segment, uint32_t domain, Access access,
                                uint32_t queue) const;

  // The same for a peer's request, whose mistakes are no violations of this program.
  std::optional<Extent> ResolveRemote(uint32_t key, uint64_t address, uint64_t length,
                                      uint32_t domain, uint32_t access) const;

 private:
  ViolationLog& violations_;
  std::unordered_map<uint32_t, Region> regions_;
};

}  // namespace nicsim
