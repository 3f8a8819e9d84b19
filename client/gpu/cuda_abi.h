// The part of CUDA's driver API that is used. testing/abi_test.cc holds it to <cuda.h>.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nicd::gpu::cuda {

using Address = uint64_t;

inline constexpr int kReadOnlyRegisterSupported = 113;
inline constexpr int kDmaBufSupported = 124;
inline constexpr int kHandleDmaBuf = 1;
inline constexpr uint64_t kMapThroughPcie = 1;
inline constexpr unsigned kRegisterPortable = 1;
inline constexpr unsigned kRegisterDeviceMap = 2;
inline constexpr unsigned kRegisterReadOnly = 8;
inline constexpr int kOutOfMemory = 2;

// Each returns 0 for success.
#define NICD_CUDA_FUNCTIONS(F)                      \
  F(cuInit, unsigned)                               \
  F(cuDeviceGet, int*, int)                         \
  F(cuDeviceGetAttribute, int*, int, int)           \
  F(cuDevicePrimaryCtxRetain, void**, int)          \
  F(cuDevicePrimaryCtxRelease_v2, int)              \
  F(cuCtxPushCurrent_v2, void*)                     \
  F(cuCtxPopCurrent_v2, void**)                     \
  F(cuStreamSynchronize, void*)                     \
  F(cuMemAlloc_v2, uint64_t*, size_t)               \
  F(cuMemFree_v2, uint64_t)                         \
  F(cuMemcpyDtoH_v2, void*, uint64_t, size_t)       \
  F(cuMemcpyHtoD_v2, uint64_t, const void*, size_t) \
  F(cuMemHostRegister_v2, void*, size_t, unsigned)  \
  F(cuMemHostUnregister, void*)                     \
  F(cuMemHostGetDevicePointer_v2, uint64_t*, void*, unsigned)

// Drivers before CUDA 11.7 lack these.
#define NICD_CUDA_EXPORT_FUNCTIONS(F) \
  F(cuMemGetHandleForAddressRange, void*, uint64_t, size_t, int, uint64_t)

}  // namespace nicd::gpu::cuda
