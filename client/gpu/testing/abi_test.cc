// Holds our declarations to the vendors' own, at compile time, where those are installed.
#include <type_traits>

#include "client/gpu/cuda_abi.h"
#include "client/gpu/level_zero_abi.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
#if __has_include(<level_zero/ze_api.h>)
#include <level_zero/ze_api.h>
#endif

namespace nicd::gpu {
namespace {

// Whether a call passes the two alike. Our void stands for any opaque type.
template <typename Ours, typename Theirs>
constexpr bool Alike() {
  if constexpr (std::is_void_v<Ours>) {
    return std::is_void_v<Theirs> || !requires { sizeof(Theirs); };
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return Alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> && sizeof(Ours) == sizeof(Theirs);
  }
}
static_assert(!Alike<int*, size_t*>() && !Alike<void*, int*>() && !Alike<uint64_t, void*>());

template <typename... Ours, typename Result, typename... Theirs>
constexpr bool Takes(Result (*)(Theirs...)) {
  return Alike<int, Result>() && (Alike<Ours, Theirs>() && ...);
}

#define CHECK_FUNCTION(name, ...) static_assert(Takes<__VA_ARGS__>(decltype(&::name){}));

#if defined(CUDA_VERSION) && CUDA_VERSION >= 11070
NICD_CUDA_FUNCTIONS(CHECK_FUNCTION)
NICD_CUDA_EXPORT_FUNCTIONS(CHECK_FUNCTION)
static_assert(cuda::kReadOnlyRegisterSupported ==
              CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
static_assert(cuda::kDmaBufSupported == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
static_assert(cuda::kHandleDmaBuf == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
#if CUDA_VERSION >= 12080
static_assert(cuda::kMapThroughPcie == CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE);
#endif
static_assert(cuda::kRegisterPortable == CU_MEMHOSTREGISTER_PORTABLE);
static_assert(cuda::kRegisterDeviceMap == CU_MEMHOSTREGISTER_DEVICEMAP);
static_assert(cuda::kRegisterReadOnly == CU_MEMHOSTREGISTER_READ_ONLY);
static_assert(cuda::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && CUDA_SUCCESS == 0);
#endif

#ifdef ZE_MAKE_VERSION
NICD_ZE_FUNCTIONS(CHECK_FUNCTION)
static_assert(ze::kInitGpuOnly == ZE_INIT_FLAG_GPU_ONLY);
static_assert(ze::kDmaBuf == ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF);
static_assert(ze::kSynchronous == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
static_assert(ze::kOutOfDeviceMemory == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY &&
              ZE_RESULT_SUCCESS == 0);

#define CHECK_FIELD(Ours, Theirs, field)                                \
  static_assert(offsetof(ze::Ours, field) == offsetof(Theirs, field) && \
                sizeof(ze::Ours::field) == sizeof(Theirs::field))
#define CHECK_STRUCT(Ours, Theirs, type)                                           \
  static_assert(sizeof(ze::Ours) == sizeof(Theirs) && ze::Ours{}.stype == (type)); \
  CHECK_FIELD(Ours, Theirs, stype);                                                \
  CHECK_FIELD(Ours, Theirs, pNext)

CHECK_STRUCT(ContextDesc, ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
CHECK_FIELD(ContextDesc, ze_context_desc_t, flags);
CHECK_STRUCT(QueueDesc, ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
CHECK_FIELD(QueueDesc, ze_command_queue_desc_t, ordinal);
CHECK_FIELD(QueueDesc, ze_command_queue_desc_t, index);
CHECK_FIELD(QueueDesc, ze_command_queue_desc_t, flags);
CHECK_FIELD(QueueDesc, ze_command_queue_desc_t, mode);
CHECK_FIELD(QueueDesc, ze_command_queue_desc_t, priority);
CHECK_STRUCT(AllocDesc, ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
CHECK_FIELD(AllocDesc, ze_device_mem_alloc_desc_t, flags);
CHECK_FIELD(AllocDesc, ze_device_mem_alloc_desc_t, ordinal);
CHECK_STRUCT(AllocProperties, ze_memory_allocation_properties_t,
             ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
CHECK_FIELD(AllocProperties, ze_memory_allocation_properties_t, type);
CHECK_FIELD(AllocProperties, ze_memory_allocation_properties_t, id);
CHECK_FIELD(AllocProperties, ze_memory_allocation_properties_t, pageSize);
CHECK_STRUCT(ExportDesc, ze_external_memory_export_desc_t,
             ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC);
CHECK_FIELD(ExportDesc, ze_external_memory_export_desc_t, flags);
CHECK_STRUCT(ExportFd, ze_external_memory_export_fd_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD);
CHECK_FIELD(ExportFd, ze_external_memory_export_fd_t, flags);
CHECK_FIELD(ExportFd, ze_external_memory_export_fd_t, fd);
#endif

}  // namespace
}  // namespace nicd::gpu
