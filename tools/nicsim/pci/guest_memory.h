// The guest's RAM, mapped into this process: what the card reaches by DMA.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tools/nicsim/kernel/handles.h"

namespace nicsim {

// A guest-physical address keeps its place here however often the map changes.
class GuestMemory {
 public:
  static constexpr uint64_t kAddressSpace = uint64_t{1} << 39;

  struct Range {
    uint64_t address;
    uint64_t size;
    uint64_t file_offset;
    int fd;
  };

  GuestMemory();  // Throws Error, as does Remap.
  void Remap(std::span<const Range> ranges);

  // Null unless all of it is RAM.
  uint8_t* Find(uint64_t address, uint64_t size) const;
  uint8_t* base() const { return space_.get(); }

 private:
  Mapping space_;
  std::vector<Range> ranges_;
};

}  // namespace nicsim
