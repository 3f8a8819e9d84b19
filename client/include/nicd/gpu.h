/* GPU memory for nicd_attach_dmabuf. Valid C99 and C++; docs/guide/gpu.md is the manual.
 *
 * Link with -lnicd-gpu, which loads libcuda.so.1 or libze_loader.so.1 when first needed. A call
 * that can fail returns a negative nicd_status, and `error` may be NULL. Any thread may call.
 */
#ifndef NICD_GPU_H_
#define NICD_GPU_H_

#include <nicd/nicd.h>

#ifdef __cplusplus
extern "C" {
#endif

enum nicd_gpu_api {
  NICD_GPU_ANY = 0, /* CUDA if it has the device, and otherwise Level Zero. */
  NICD_GPU_CUDA = 1,
  NICD_GPU_LEVEL_ZERO = 2
};

enum nicd_gpu_flag {
  NICD_GPU_NO_EXPORT = 1 << 0 /* Plain device memory: `dmabuf_fd` is -1. */
};

typedef struct nicd_gpu_buffer {
  uint32_t size;          /* Set it to sizeof the struct. */
  int dmabuf_fd;          /* Closed by nicd_gpu_free. */
  void* pointer;          /* On the device: the CPU cannot follow it. */
  uint64_t dmabuf_offset; /* Where `pointer` is in the dma-buf. */
  uint64_t bytes;         /* Rounded up to a multiple of 64 KiB. */
  int api;                /* The nicd_gpu_api that served. */
  uint32_t reserved;
  void* owner; /* Opaque. */
} nicd_gpu_buffer;

/* Allocates up to 1 TiB on a device, counted from 0. CUDA memory is in the primary context. */
NICD_API int nicd_gpu_alloc(int api, uint32_t device, uint64_t bytes, uint32_t flags,
                            nicd_gpu_buffer* buffer, nicd_error* error);

/* Call nicd_detach first. Accepts NULL, and a buffer that is freed or whose allocation failed. */
NICD_API void nicd_gpu_free(nicd_gpu_buffer* buffer);

/* These return once the copy is complete. `offset` counts from `pointer`. */
NICD_API int nicd_gpu_read(const nicd_gpu_buffer* buffer, uint64_t offset, void* to, size_t bytes,
                           nicd_error* error);
NICD_API int nicd_gpu_write(const nicd_gpu_buffer* buffer, uint64_t offset, const void* from,
                            size_t bytes, nicd_error* error);

/* Lets a CUDA device read a host region (see nicd_get_region), whose address there is stored in
 * *device_pointer. Unregister it while it is still mapped: see nicd_pin_regions. */
NICD_API int nicd_gpu_register_pool(uint32_t device, const void* base, uint64_t bytes,
                                    const void** device_pointer, nicd_error* error);
NICD_API int nicd_gpu_unregister_pool(uint32_t device, const void* base, nicd_error* error);

#ifdef __cplusplus
}
#endif

#endif /* NICD_GPU_H_ */
