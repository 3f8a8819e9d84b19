#include <fcntl.h>

#include "client/gpu/cuda_abi.h"
#include "client/gpu/memory.h"

namespace nicd::gpu {
namespace {

struct Driver {
  Library library{"libcuda.so.1"};
  NICD_CUDA_FUNCTIONS(NICD_GPU_IMPORT)
};

struct Exporter {
  const Library& library;
  NICD_CUDA_EXPORT_FUNCTIONS(NICD_GPU_IMPORT)
};

const Driver& Cuda() {
  static const Driver driver;  // A load that throws is tried again by the next caller.
  return driver;
}

void Check(int result, const char* call, const char* remedy = "see nvidia-smi") {
  if (result == 0) return;
  throw Failure{result == cuda::kOutOfMemory ? NICD_E_RESOURCES : NICD_E_SYSTEM,
                std::string(call) + ": CUDA error " + std::to_string(result) + "; " + remedy};
}

// A reference to a device's primary context, which the CUDA runtime uses too.
class Context {
 public:
  explicit Context(uint32_t ordinal) {
    Check(Cuda().cuInit(0), "cuInit");
    if (Cuda().cuDeviceGet(&device_, static_cast<int>(ordinal)) != 0) {
      throw Failure{NICD_E_ARGUMENT,
                    "CUDA has no device " + std::to_string(ordinal) + "; see nvidia-smi"};
    }
    Retain();
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { Release(); }

  void Retain() {
    Check(Cuda().cuDevicePrimaryCtxRetain(&handle_, device_), "cuDevicePrimaryCtxRetain");
  }
  void Release() const { Cuda().cuDevicePrimaryCtxRelease_v2(device_); }

  bool Has(int attribute) const {
    int value = 0;
    return Cuda().cuDeviceGetAttribute(&value, attribute, device_) == 0 && value != 0;
  }

  // Calls `function` in this context, and leaves the thread's own as it was.
  template <typename Function, typename... Arguments>
  int Call(Function function, Arguments... arguments) const {
    if (const int result = Cuda().cuCtxPushCurrent_v2(handle_)) return result;
    const int result = function(arguments...);
    void* popped = nullptr;
    Cuda().cuCtxPopCurrent_v2(&popped);
    return result;
  }

 private:
  int device_ = 0;
  void* handle_ = nullptr;
};

class CudaMemory final : public Memory {
 public:
  explicit CudaMemory(uint32_t device) : context_(device) {}
  ~CudaMemory() override {
    if (allocation_ != 0) context_.Call(Cuda().cuMemFree_v2, allocation_);
  }

  // An exported range must be of whole host pages, which cuMemAlloc does not promise.
  void* Allocate(uint64_t bytes, bool exportable) override {
    if (exportable && !context_.Has(cuda::kDmaBufSupported)) {
      throw Failure{NICD_E_SYSTEM,
                    "this CUDA device cannot export a dma-buf; that needs a data-centre or "
                    "workstation GPU, NVIDIA's open kernel modules and Linux 5.12"};
    }
    Check(context_.Call(Cuda().cuMemAlloc_v2, &allocation_, bytes + kGranule), "cuMemAlloc",
          "ask for less");
    start_ = (allocation_ + kGranule - 1) & ~(kGranule - 1);
    bytes_ = bytes;
    return reinterpret_cast<void*>(start_);
  }

  Exported Export() override {
    int fd = -1;
    const auto export_with = [&](uint64_t flags) {
      return context_.Call(Exporter{Cuda().library}.cuMemGetHandleForAddressRange, &fd, start_,
                           bytes_, cuda::kHandleDmaBuf, flags);
    };
    // Where a GPU is coherent with the CPU, as on GB200, the default gives addresses that are meant
    // for the CPU. Drivers before CUDA 12.8, and some GPUs, refuse the flag.
    if (export_with(cuda::kMapThroughPcie) != 0) {
      Check(export_with(0), "cuMemGetHandleForAddressRange",
            "the GPU's BAR1 may be too small for this much");
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return {fd, 0};
  }

  void Read(uint64_t offset, void* to, size_t bytes) override {
    Check(context_.Call(Cuda().cuMemcpyDtoH_v2, to, start_ + offset, bytes), "cuMemcpyDtoH");
  }

  // A copy from pageable memory returns once it is staged, before it has reached the device.
  void Write(uint64_t offset, const void* from, size_t bytes) override {
    Check(context_.Call(Cuda().cuMemcpyHtoD_v2, start_ + offset, from, bytes), "cuMemcpyHtoD");
    Check(context_.Call(Cuda().cuStreamSynchronize, nullptr), "cuStreamSynchronize");
  }

 private:
  Context context_;
  cuda::Address allocation_ = 0;
  cuda::Address start_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Memory> OpenCuda(uint32_t device) { return std::make_unique<CudaMemory>(device); }

const void* RegisterWithCuda(uint32_t device, const void* base, uint64_t bytes) {
  Context context(device);
  if (!context.Has(cuda::kReadOnlyRegisterSupported)) {
    throw Failure{NICD_E_SYSTEM, "this CUDA device cannot register read-only memory; copy instead"};
  }
  void* const host = const_cast<void*>(base);
  Check(context.Call(Cuda().cuMemHostRegister_v2, host, bytes,
                     cuda::kRegisterPortable | cuda::kRegisterDeviceMap | cuda::kRegisterReadOnly),
        "cuMemHostRegister", "pass a whole host region, once");
  cuda::Address address = 0;
  const int result = context.Call(Cuda().cuMemHostGetDevicePointer_v2, &address, host, 0);
  if (result != 0) context.Call(Cuda().cuMemHostUnregister, host);
  Check(result, "cuMemHostGetDevicePointer");
  context.Retain();  // A registration dies with its context.
  return reinterpret_cast<const void*>(address);
}

void UnregisterFromCuda(uint32_t device, const void* base) {
  const Context context(device);
  Check(context.Call(Cuda().cuMemHostUnregister, const_cast<void*>(base)), "cuMemHostUnregister",
        "pass the base of a registered pool");
  context.Release();
}

}  // namespace nicd::gpu
