// Memory keys: all the card knows about where it may read and write.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "tools/nicsim/card/bytes.h"
#include "tools/nicsim/card/hardware.h"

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
  uint8_t* memory;
  bool writable;
  uint32_t access = 0;  // Of enum ibv_access_flags.
};

class MemoryKeys {
 public:
  enum class Access { kRead, kWrite };

  explicit MemoryKeys(ViolationLog& violations) : violations_(violations) {}

  uint32_t Add(const Region& region);
  void Remove(uint32_t key) { regions_.erase(key); }

  // Returns the segment's memory, or records why `queue` may not use it and returns null.
  uint8_t* Resolve(const DataSegment& segment, uint32_t domain, Access access,
                   uint32_t queue) const;

  // The same for a peer's request, whose mistakes are no violations of this program.
  uint8_t* ResolveRemote(uint32_t key, uint64_t address, uint64_t length, uint32_t domain,
                         uint32_t access) const;

 private:
  ViolationLog& violations_;
  std::unordered_map<uint32_t, Region> regions_;
  uint32_t next_key_ = 0x1801a5;  // Keys are not reused, and none is its own byte swap.
};

}  // namespace nicsim
