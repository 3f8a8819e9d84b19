#include "shm/region.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <ctime>

namespace nicd::shm {

constexpr int kLastSeals = F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;

Mapping Mapping::Of(int fd, size_t bytes, Access access, Pages pages, uint64_t offset) {
  const int protection = access == Access::kRead ? PROT_READ : PROT_READ | PROT_WRITE;
  const int flags = pages == Pages::kPopulated ? MAP_SHARED | MAP_POPULATE : MAP_SHARED;
  void* data = mmap(nullptr, bytes, protection, flags, fd, static_cast<off_t>(offset));
  Mapping mapping;
  if (data == MAP_FAILED) return mapping;
  madvise(data, bytes, MADV_DONTFORK);
  mapping.data_ = static_cast<uint8_t*>(data);
  mapping.bytes_ = bytes;
  return mapping;
}

Mapping::~Mapping() {
  constexpr size_t kBriefBytes = 128 << 20;
  constexpr timespec kPause = {.tv_nsec = 20'000};
  for (size_t at = 0; data_ != nullptr && at < bytes_; at += kSliceBytes) {
    munmap(data_ + at, bytes_ - at < kSliceBytes ? bytes_ - at : kSliceBytes);
    // Otherwise this thread takes the lock again before one that was waiting has woken.
    if (at >= kBriefBytes) nanosleep(&kPause, nullptr);
  }
}

Fd CreateRegion(const char* name, size_t bytes, bool huge) {
  const unsigned size_flags = huge ? MFD_HUGETLB | MFD_HUGE_2MB : 0;
  Fd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | size_flags));
  // A memfd starts with mode 0777; nobody should be able to open it afresh through /proc.
  if (!fd || fchmod(fd.get(), S_IRUSR) != 0 ||
      ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return {};
  }
  return fd;
}

bool SealRegion(int fd) { return fcntl(fd, F_ADD_SEALS, kLastSeals) == 0; }

bool IsSealed(int fd) {
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals >= 0 && (seals & kLastSeals) == kLastSeals;
}

}  // namespace nicd::shm
