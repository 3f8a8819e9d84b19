#include <fcntl.h>

#include <cstdio>
#include <mutex>
#include <vector>

#include "client/gpu/level_zero_abi.h"
#include "client/gpu/memory.h"

namespace nicd::gpu {
namespace {

struct Loader {
  Library library{"libze_loader.so.1"};
  NICD_ZE_FUNCTIONS(NICD_GPU_IMPORT)
};

const Loader& Ze() {
  static const Loader loader;  // A load that throws is tried again by the next caller.
  return loader;
}

void Check(int result, const char* call, const char* remedy = "check the GPU's driver") {
  if (result == 0) return;
  char message[sizeof(nicd_error::message)];
  snprintf(message, sizeof message, "%s: Level Zero error %#x; %s", call,
           static_cast<unsigned>(result), remedy);
  throw Failure{result == ze::kOutOfDeviceMemory ? NICD_E_RESOURCES : NICD_E_SYSTEM, message};
}

template <typename Get, typename... Parent>
std::vector<void*> List(const char* call, Get get, Parent... parent) {
  uint32_t count = 0;
  Check(get(parent..., &count, nullptr), call);
  std::vector<void*> handles(count);
  if (count != 0) Check(get(parent..., &count, handles.data()), call);
  return handles;
}

class LevelZeroMemory final : public Memory {
 public:
  LevelZeroMemory(void* driver, void* device) : device_(device) {
    const ze::ContextDesc description;
    Check(Ze().zeContextCreate(driver, &description, &context_), "zeContextCreate");
  }
  ~LevelZeroMemory() override {
    if (list_ != nullptr) Ze().zeCommandListDestroy(list_);
    if (pointer_ != nullptr) Ze().zeMemFree(context_, pointer_);
    Ze().zeContextDestroy(context_);
  }

  void* Allocate(uint64_t bytes, bool exportable) override {
    const ze::QueueDesc queue;
    Check(Ze().zeCommandListCreateImmediate(context_, device_, &queue, &list_),
          "zeCommandListCreateImmediate");
    const ze::ExportDesc dmabuf;
    const ze::AllocDesc description = {.pNext = exportable ? &dmabuf : nullptr};
    Check(Ze().zeMemAllocDevice(context_, &description, bytes, kGranule, device_, &pointer_),
          "zeMemAllocDevice", "ask for less");
    return pointer_;
  }

  // The descriptor is the driver's, and covers the whole of the driver's allocation.
  Exported Export() override {
    ze::ExportFd exported;
    ze::AllocProperties properties = {.pNext = &exported};
    Check(Ze().zeMemGetAllocProperties(context_, pointer_, &properties, nullptr),
          "zeMemGetAllocProperties", "this device may not export a dma-buf");
    void* base = nullptr;
    size_t bytes = 0;
    Check(Ze().zeMemGetAddressRange(context_, pointer_, &base, &bytes), "zeMemGetAddressRange");
    const int fd = fcntl(exported.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
      throw Failure{NICD_E_SYSTEM, "Level Zero gave no dma-buf; check its driver, and ulimit -n"};
    return {fd, reinterpret_cast<uintptr_t>(pointer_) - reinterpret_cast<uintptr_t>(base)};
  }

  void Read(uint64_t offset, void* to, size_t bytes) override { Copy(to, At(offset), bytes); }
  void Write(uint64_t offset, const void* from, size_t bytes) override {
    Copy(At(offset), from, bytes);
  }

 private:
  void* At(uint64_t offset) const { return static_cast<char*>(pointer_) + offset; }

  void Copy(void* to, const void* from, size_t bytes) {
    const std::lock_guard lock(list_mutex_);
    Check(Ze().zeCommandListAppendMemoryCopy(list_, to, from, bytes, nullptr, 0, nullptr),
          "zeCommandListAppendMemoryCopy");
  }

  void* device_;
  void* context_ = nullptr;
  void* pointer_ = nullptr;
  void* list_ = nullptr;  // Synchronous, and not safe for two threads at once.
  std::mutex list_mutex_;
};

}  // namespace

std::unique_ptr<Memory> OpenLevelZero(uint32_t device) {
  Check(Ze().zeInit(ze::kInitGpuOnly), "zeInit");
  size_t index = device;
  for (void* driver : List("zeDriverGet", Ze().zeDriverGet)) {
    const std::vector<void*> devices = List("zeDeviceGet", Ze().zeDeviceGet, driver);
    if (index < devices.size()) return std::make_unique<LevelZeroMemory>(driver, devices[index]);
    index -= devices.size();
  }
  throw Failure{NICD_E_ARGUMENT, "Level Zero has no device " + std::to_string(device) +
                                     "; it has " + std::to_string(device - index)};
}

}  // namespace nicd::gpu
