// Device memory for the stand-ins: a memfd, behind addresses that fault when the CPU follows them.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace nicd::gpu {
namespace {  // Each stand-in has a device of its own.

class FakeDevice {
 public:
  static constexpr uint64_t kCapacity = uint64_t{4} << 30;

  struct Allocation {
    uintptr_t base;
    uint64_t bytes;
    int fd;
    bool exportable;
  };

  // Aligned to 64 KiB; 0 if there is no room.
  uintptr_t Allocate(uint64_t bytes, bool exportable) {
    if (bytes > kCapacity) return 0;
    const int fd = memfd_create("fake-gpu", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, static_cast<off_t>(bytes)) != 0) return 0;
    const std::lock_guard lock(mutex_);
    next_ += 2 * kCapacity;
    allocations_[next_] = {next_, bytes, fd, exportable};
    return next_;
  }

  bool Free(uintptr_t base) {
    const std::lock_guard lock(mutex_);
    const auto node = allocations_.extract(base);
    return node && close(node.mapped().fd) == 0;
  }

  std::optional<Allocation> Find(uintptr_t address, uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    for (const auto& [base, found] : allocations_) {
      if (address >= base && address + bytes <= base + found.bytes) return found;
    }
    return std::nullopt;
  }

  bool Read(void* to, uintptr_t from, size_t bytes) { return Copy(pread, to, from, bytes); }
  bool Write(uintptr_t to, const void* from, size_t bytes) { return Copy(pwrite, from, to, bytes); }

 private:
  bool Copy(auto call, auto* host, uintptr_t address, size_t bytes) {
    const std::optional<Allocation> found = Find(address, bytes);
    return found && call(found->fd, host, bytes, static_cast<off_t>(address - found->base)) ==
                        static_cast<ssize_t>(bytes);
  }

  std::mutex mutex_;
  uintptr_t next_ = uintptr_t{1} << 60;  // Beyond any process's address space.
  std::map<uintptr_t, Allocation> allocations_;
};

FakeDevice device;

}  // namespace
}  // namespace nicd::gpu

// Declaring the functions from the list makes the compiler check each definition against it.
#define NICD_FAKE_EXPORT(name, ...) \
  extern "C" __attribute__((visibility("default"))) int name(__VA_ARGS__);
