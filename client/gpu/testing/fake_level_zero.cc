// A stand-in for libze_loader.so.1. Its pointers lie some way into their dma-bufs.
#include "client/gpu/level_zero_abi.h"
#include "client/gpu/testing/fake_device.h"

using nicd::gpu::device;
namespace ze = nicd::gpu::ze;

NICD_ZE_FUNCTIONS(NICD_FAKE_EXPORT)

namespace {

constexpr int kInvalidArgument = 0x78000004;
constexpr uintptr_t kLead = 64 << 10;

int Result(bool valid) { return valid ? 0 : kInvalidArgument; }
uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

int Give(void** handle) {
  if (handle != nullptr) *handle = &device;
  return 0;
}

}  // namespace

int zeInit(uint32_t) { return 0; }
int zeContextCreate(void*, const ze::ContextDesc*, void** context) { return Give(context); }
int zeContextDestroy(void* context) { return Result(context == &device); }
int zeCommandListDestroy(void* list) { return Result(list == &device); }
int zeMemFree(void*, void* pointer) { return Result(device.Free(Address(pointer) - kLead)); }
int zeDeviceGet(void*, uint32_t* count, void** devices) { return zeDriverGet(count, devices); }

int zeDriverGet(uint32_t* count, void** drivers) {
  *count = 1;
  return Give(drivers);
}

int zeMemAllocDevice(void*, const ze::AllocDesc* description, size_t bytes, size_t, void*,
                     void** pointer) {
  const uintptr_t base = device.Allocate(kLead + bytes, description->pNext != nullptr);
  if (base == 0) return ze::kOutOfDeviceMemory;
  *pointer = reinterpret_cast<void*>(base + kLead);
  return 0;
}

int zeMemGetAllocProperties(void*, const void* pointer, ze::AllocProperties* properties, void**) {
  const auto found = device.Find(Address(pointer), 1);
  if (!found || !found->exportable) return kInvalidArgument;
  static_cast<ze::ExportFd*>(properties->pNext)->fd = found->fd;
  return 0;
}

int zeMemGetAddressRange(void*, const void* pointer, void** base, size_t* bytes) {
  const auto found = device.Find(Address(pointer), 1);
  if (!found) return kInvalidArgument;
  *base = reinterpret_cast<void*>(found->base);
  *bytes = found->bytes;
  return 0;
}

int zeCommandListCreateImmediate(void*, void*, const ze::QueueDesc* queue, void** list) {
  return queue->mode == ze::kSynchronous ? Give(list) : kInvalidArgument;
}

int zeCommandListAppendMemoryCopy(void*, void* to, const void* from, size_t bytes, void*, uint32_t,
                                  void**) {
  return Result(device.Read(to, Address(from), bytes) || device.Write(Address(to), from, bytes));
}
