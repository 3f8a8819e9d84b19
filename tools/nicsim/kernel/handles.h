// Owners of a file descriptor and of a mapping.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <utility>

namespace nicsim {

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

struct Unmap {
  void operator()(uint8_t* memory) const { munmap(memory, size); }
  size_t size;
};
using Mapping = std::unique_ptr<uint8_t, Unmap>;

// Returns null, with errno set, on failure.
inline Mapping MapShared(int fd, size_t offset, size_t size, int protection) {
  void* memory = mmap(nullptr, size, protection, MAP_SHARED, fd, static_cast<off_t>(offset));
  return {memory == MAP_FAILED ? nullptr : static_cast<uint8_t*>(memory), Unmap{size}};
}

inline size_t PageSize() { return sysconf(_SC_PAGESIZE); }

}  // namespace nicsim
