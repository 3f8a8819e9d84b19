// A stand-in for libcuda.so.1. NICD_FAKE_GPU_NO_DMABUF=1 makes it a device that cannot export.
// NICD_FAKE_GPU_EXPORT_FLAGS=N makes it export with those flags alone.
#include <cstdlib>
#include <set>

#include "client/gpu/cuda_abi.h"
#include "client/gpu/testing/fake_device.h"

using nicd::gpu::device;
namespace cuda = nicd::gpu::cuda;

NICD_CUDA_FUNCTIONS(NICD_FAKE_EXPORT)
NICD_CUDA_EXPORT_FUNCTIONS(NICD_FAKE_EXPORT)

namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidDevice = 101;
constexpr int kInvalidContext = 201;

thread_local int contexts_pushed = 0;
std::mutex pools_mutex;
std::set<void*> pools;

int Result(bool valid) {
  if (contexts_pushed == 0) return kInvalidContext;
  return valid ? 0 : kInvalidValue;
}

}  // namespace

int cuInit(unsigned flags) { return flags == 0 ? 0 : kInvalidValue; }
int cuDeviceGet(int* handle, int ordinal) { return (*handle = ordinal) == 0 ? 0 : kInvalidDevice; }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuStreamSynchronize(void*) { return Result(true); }
int cuMemFree_v2(uint64_t address) { return Result(contexts_pushed > 0 && device.Free(address)); }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute != cuda::kDmaBufSupported || getenv("NICD_FAKE_GPU_NO_DMABUF") == nullptr;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
  *context = &device;
  return 0;
}

int cuCtxPushCurrent_v2(void* context) {
  if (context != &device) return kInvalidContext;
  ++contexts_pushed;
  return 0;
}

int cuCtxPopCurrent_v2(void** context) {
  *context = &device;
  return --contexts_pushed >= 0 ? 0 : kInvalidContext;
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  *address = device.Allocate(bytes, true);
  return *address == 0 ? cuda::kOutOfMemory : Result(true);
}

int cuMemGetHandleForAddressRange(void* handle, uint64_t address, size_t bytes, int type,
                                  uint64_t flags) {
  const char* only = getenv("NICD_FAKE_GPU_EXPORT_FLAGS");
  if (only != nullptr && flags != std::strtoull(only, nullptr, 10)) return kInvalidValue;
  const auto found = device.Find(address, bytes);
  if (!found || found->base != address || bytes % getpagesize() != 0 ||
      type != cuda::kHandleDmaBuf) {
    return kInvalidValue;
  }
  *static_cast<int*>(handle) = dup(found->fd);
  return Result(true);
}

int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return Result(device.Read(to, from, bytes));
}
int cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return Result(device.Write(to, from, bytes));
}

// A pool is mapped read-only, so it cannot be pinned for writing.
int cuMemHostRegister_v2(void* host, size_t, unsigned flags) {
  const std::lock_guard lock(pools_mutex);
  return Result((flags & cuda::kRegisterReadOnly) != 0 && pools.insert(host).second);
}

int cuMemHostUnregister(void* host) {
  const std::lock_guard lock(pools_mutex);
  return Result(pools.erase(host) == 1);
}

int cuMemHostGetDevicePointer_v2(uint64_t* address, void* host, unsigned) {
  const std::lock_guard lock(pools_mutex);
  *address = reinterpret_cast<uintptr_t>(host);
  return Result(pools.contains(host));
}
