// The part of Level Zero that is used. testing/abi_test.cc holds it to <level_zero/ze_api.h>.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nicd::gpu::ze {

inline constexpr uint32_t kInitGpuOnly = 1;
inline constexpr uint32_t kDmaBuf = 2;
inline constexpr uint32_t kSynchronous = 1;
inline constexpr int kOutOfDeviceMemory = 0x70000003;

// Fields keep the vendor's names.
struct ContextDesc {
  uint32_t stype = 0xd;
  const void* pNext = nullptr;
  uint32_t flags = 0;
};

struct QueueDesc {
  uint32_t stype = 0xe;
  const void* pNext = nullptr;
  uint32_t ordinal = 0;
  uint32_t index = 0;
  uint32_t flags = 0;
  uint32_t mode = kSynchronous;
  uint32_t priority = 0;
};

struct AllocDesc {
  uint32_t stype = 0x15;
  const void* pNext = nullptr;
  uint32_t flags = 0;
  uint32_t ordinal = 0;
};

struct AllocProperties {
  uint32_t stype = 0x17;
  void* pNext = nullptr;
  uint32_t type = 0;
  uint64_t id = 0;
  uint64_t pageSize = 0;
};

struct ExportDesc {
  uint32_t stype = 0x18;
  const void* pNext = nullptr;
  uint32_t flags = kDmaBuf;
};

struct ExportFd {
  uint32_t stype = 0x1a;
  const void* pNext = nullptr;
  uint32_t flags = kDmaBuf;
  int fd = -1;
};

// Each returns 0 for success.
#define NICD_ZE_FUNCTIONS(F)                                                                   \
  F(zeInit, uint32_t)                                                                          \
  F(zeDriverGet, uint32_t*, void**)                                                            \
  F(zeDeviceGet, void*, uint32_t*, void**)                                                     \
  F(zeContextCreate, void*, const ze::ContextDesc*, void**)                                    \
  F(zeContextDestroy, void*)                                                                   \
  F(zeMemAllocDevice, void*, const ze::AllocDesc*, size_t, size_t, void*, void**)              \
  F(zeMemFree, void*, void*)                                                                   \
  F(zeMemGetAllocProperties, void*, const void*, ze::AllocProperties*, void**)                 \
  F(zeMemGetAddressRange, void*, const void*, void**, size_t*)                                 \
  F(zeCommandListCreateImmediate, void*, void*, const ze::QueueDesc*, void**)                  \
  F(zeCommandListAppendMemoryCopy, void*, void*, const void*, size_t, void*, uint32_t, void**) \
  F(zeCommandListDestroy, void*)

}  // namespace nicd::gpu::ze
