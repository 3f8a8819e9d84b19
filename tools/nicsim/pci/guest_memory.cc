#include "tools/nicsim/pci/guest_memory.h"

#include <cerrno>
#include <cstring>

#include "tools/nicsim/simulator.h"

namespace nicsim {

// A stray access through a key for all of memory lands in these pages, as it would on an empty bus.
GuestMemory::GuestMemory() {
  void* space = mmap(nullptr, kAddressSpace, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (space == MAP_FAILED) {
    throw Error(std::string("cannot reserve addresses for the guest: ") + std::strerror(errno));
  }
  space_ = Mapping(static_cast<uint8_t*>(space), Unmap{kAddressSpace});
}

void GuestMemory::Remap(std::span<const Range> ranges) {
  for (const Range& range : ranges) {
    if (range.size > kAddressSpace || range.address > kAddressSpace - range.size ||
        mmap(base() + range.address, range.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             range.fd, static_cast<off_t>(range.file_offset)) == MAP_FAILED) {
      throw Error("cannot map the guest's memory");
    }
  }
  ranges_.assign(ranges.begin(), ranges.end());
}

uint8_t* GuestMemory::Find(uint64_t address, uint64_t size) const {
  for (const Range& range : ranges_) {
    const uint64_t offset = address - range.address;
    if (offset < range.size && size <= range.size - offset) return base() + address;
  }
  return nullptr;
}

}  // namespace nicsim
