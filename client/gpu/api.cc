// The C entry points: they check arguments, and turn failures into statuses.
#include <nicd/gpu.h>
#include <unistd.h>

#include <cstdio>
#include <new>

#include "client/gpu/memory.h"

namespace nicd::gpu {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{1} << 40;
static_assert(sizeof(nicd_gpu_buffer) == 48);

int Report(nicd_error* error, int code, const char* message) {
  if (error == nullptr) return code;
  snprintf(error->message, sizeof error->message, "%s", message);
  return error->code = code;
}

template <typename Body>
int Guard(nicd_error* error, Body body) {
  try {
    body();
    return NICD_OK;
  } catch (const Failure& failure) {
    return Report(error, failure.code, failure.message.c_str());
  } catch (const std::bad_alloc&) {
    return Report(error, NICD_E_RESOURCES, "out of host memory");
  }
}

void Require(bool condition, const char* message) {
  if (!condition) throw Failure{NICD_E_ARGUMENT, message};
}

// Replaces NICD_GPU_ANY with the API that has the device.
std::unique_ptr<Memory> Open(int& api, uint32_t device) {
  if (api == NICD_GPU_CUDA) return OpenCuda(device);
  if (api == NICD_GPU_LEVEL_ZERO) return OpenLevelZero(device);
  Require(api == NICD_GPU_ANY, "the API must be a nicd_gpu_api");
  try {
    api = NICD_GPU_CUDA;
    return OpenCuda(device);
  } catch (const Failure& cuda) {
    try {
      api = NICD_GPU_LEVEL_ZERO;
      return OpenLevelZero(device);
    } catch (const Failure& level_zero) {
      throw Failure{cuda.code, "no GPU " + std::to_string(device) + ". " + cuda.message + ". " +
                                   level_zero.message};
    }
  }
}

Memory& Holding(const nicd_gpu_buffer* buffer, uint64_t offset, const void* host, size_t bytes) {
  Require(buffer != nullptr && buffer->owner != nullptr, "the GPU buffer is not allocated");
  Require(host != nullptr || bytes == 0, "the host pointer is null");
  Require(offset <= buffer->bytes && bytes <= buffer->bytes - offset,
          "the range passes the end of the GPU buffer");
  return *static_cast<Memory*>(buffer->owner);
}

nicd_gpu_buffer Empty() { return {.size = sizeof(nicd_gpu_buffer), .dmabuf_fd = -1}; }

}  // namespace
}  // namespace nicd::gpu

namespace gpu = nicd::gpu;

int nicd_gpu_alloc(int api, uint32_t device, uint64_t bytes, uint32_t flags,
                   nicd_gpu_buffer* buffer, nicd_error* error) {
  return gpu::Guard(error, [&] {
    gpu::Require(buffer != nullptr && buffer->size >= sizeof *buffer,
                 "set the buffer's size to sizeof(nicd_gpu_buffer)");
    nicd_gpu_buffer fresh = *buffer = gpu::Empty();
    gpu::Require(bytes - 1 < gpu::kMaxBytes, "a GPU buffer has from 1 byte to 1 TiB");
    gpu::Require((flags & ~uint32_t{NICD_GPU_NO_EXPORT}) == 0,
                 "a flag is unknown to this libnicd-gpu; upgrade it");
    const bool exported = (flags & NICD_GPU_NO_EXPORT) == 0;
    std::unique_ptr<gpu::Memory> memory = gpu::Open(api, device);
    fresh.api = api;
    fresh.bytes = (bytes + gpu::kGranule - 1) & ~(gpu::kGranule - 1);
    fresh.pointer = memory->Allocate(fresh.bytes, exported);
    if (exported) {
      const auto [fd, offset] = memory->Export();
      fresh.dmabuf_fd = fd;
      fresh.dmabuf_offset = offset;
    }
    fresh.owner = memory.release();
    *buffer = fresh;
  });
}

void nicd_gpu_free(nicd_gpu_buffer* buffer) {
  if (buffer == nullptr || buffer->owner == nullptr) return;
  if (buffer->dmabuf_fd >= 0) close(buffer->dmabuf_fd);
  delete static_cast<gpu::Memory*>(buffer->owner);
  *buffer = gpu::Empty();
}

int nicd_gpu_read(const nicd_gpu_buffer* buffer, uint64_t offset, void* to, size_t bytes,
                  nicd_error* error) {
  return gpu::Guard(error, [&] {
    gpu::Memory& memory = gpu::Holding(buffer, offset, to, bytes);
    if (bytes != 0) memory.Read(offset, to, bytes);
  });
}

int nicd_gpu_write(const nicd_gpu_buffer* buffer, uint64_t offset, const void* from, size_t bytes,
                   nicd_error* error) {
  return gpu::Guard(error, [&] {
    gpu::Memory& memory = gpu::Holding(buffer, offset, from, bytes);
    if (bytes != 0) memory.Write(offset, from, bytes);
  });
}

int nicd_gpu_register_pool(uint32_t device, const void* base, uint64_t bytes,
                           const void** device_pointer, nicd_error* error) {
  return gpu::Guard(error, [&] {
    gpu::Require(base != nullptr && bytes != 0 && device_pointer != nullptr,
                 "a pointer is null or the pool is empty");
    *device_pointer = gpu::RegisterWithCuda(device, base, bytes);
  });
}

int nicd_gpu_unregister_pool(uint32_t device, const void* base, nicd_error* error) {
  return gpu::Guard(error, [&] { gpu::UnregisterFromCuda(device, base); });
}
