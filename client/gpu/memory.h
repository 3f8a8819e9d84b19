// What the C entry points need of each vendor. Failures are thrown, and caught in api.cc.
#pragma once

#include <dlfcn.h>
#include <nicd/gpu.h>

#include <cstdint>
#include <memory>
#include <string>

namespace nicd::gpu {

struct Failure {
  nicd_status code;
  std::string message;
};

// A multiple of every host's page size.
inline constexpr uint64_t kGranule = 64 << 10;

// A vendor's library. It is never closed, because drivers leave threads running.
class Library {
 public:
  explicit Library(const char* name) : name_(name), handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
      throw Failure{NICD_E_SYSTEM, std::string(dlerror()) + "; install the GPU's driver"};
    }
  }

  void* Find(const char* symbol) const { return dlsym(handle_, symbol); }
  void* Need(const char* symbol) const {
    if (void* found = Find(symbol)) return found;
    throw Failure{NICD_E_VERSION, name_ + " lacks " + symbol + "; upgrade the GPU's driver"};
  }

 private:
  std::string name_;
  void* handle_;
};

// Declares a member for a vendor's function, in a struct that has a `library`.
#define NICD_GPU_IMPORT(name, ...) \
  int (*name)(__VA_ARGS__) = reinterpret_cast<int (*)(__VA_ARGS__)>(library.Need(#name));

// One allocation on an open device.
class Memory {
 public:
  struct Exported {
    int fd;  // The caller's to close.
    uint64_t offset;
  };

  virtual ~Memory() = default;

  virtual void* Allocate(uint64_t bytes, bool exportable) = 0;  // Once.
  virtual Exported Export() = 0;
  virtual void Read(uint64_t offset, void* to, size_t bytes) = 0;
  virtual void Write(uint64_t offset, const void* from, size_t bytes) = 0;
};

std::unique_ptr<Memory> OpenCuda(uint32_t device);
std::unique_ptr<Memory> OpenLevelZero(uint32_t device);

const void* RegisterWithCuda(uint32_t device, const void* base, uint64_t bytes);
void UnregisterFromCuda(uint32_t device, const void* base);

}  // namespace nicd::gpu
