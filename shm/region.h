// Sealed shared memory. A failed call returns an empty object, or false, and sets errno.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "shm/fd.h"

namespace nicd::shm {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// An owned mapping, which a forked child does not inherit.
class Mapping {
 public:
  enum class Access { kRead, kReadWrite };
  enum class Pages { kOnDemand, kPopulated };

  // Linux holds a lock on the whole address space while it faults in or unmaps a range, and every
  // other thread's mmap waits. So large ranges are done in slices of this size.
  static constexpr size_t kSliceBytes = kHugePageBytes;

  static Mapping Of(int fd, size_t bytes, Access access, Pages pages = Pages::kPopulated,
                    uint64_t offset = 0);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  uint8_t* data() const { return data_; }
  size_t size() const { return bytes_; }
  explicit operator bool() const { return data_ != nullptr; }

  // Forgets the mapping without unmapping it: in a forked child the addresses may be another's.
  void Abandon() { data_ = nullptr; }

 private:
  uint8_t* data_ = nullptr;
  size_t bytes_ = 0;
};

// A memfd whose size nobody can change. With `huge`, `bytes` is a multiple of kHugePageBytes.
Fd CreateRegion(const char* name, size_t bytes, bool huge = false);

// Leaves the writable mappings that exist as the only way to change the region: no new ones, no
// write(), no hole punching. Fails with EPERM if another holder has sealed it first.
[[nodiscard]] bool SealRegion(int fd);

// Unlike sealing, this takes no lock that another holder of the region could be keeping.
bool IsSealed(int fd);

}  // namespace nicd::shm
