#include <nicd/gpu.h>
#include <sys/mman.h>

#include <cstring>

#include "base/text.h"
#include "tools/nicperf/engine/resources.h"

namespace nicperf {
namespace {

class HostMemory final : public Memory {
 public:
  HostMemory(void* data, uint64_t bytes) : data_(static_cast<uint8_t*>(data)), bytes_(bytes) {}
  HostMemory(const HostMemory&) = delete;
  ~HostMemory() override { munmap(data_, bytes_); }

  absl::StatusOr<verbs::Mr> Register(ibv_pd* pd, int access) const override {
    absl::StatusOr<verbs::Mr> mr = verbs::Register(pd, data_, bytes_, access);
    if (mr.ok() || (access & IBV_ACCESS_ON_DEMAND) == 0) return mr;
    return nicd::WithContext("on-demand paging (leave out --odp if the device lacks it)",
                             mr.status());
  }
  uint64_t address() const override { return reinterpret_cast<uintptr_t>(data_); }
  absl::Status Read(uint64_t offset, std::span<uint8_t> to) const override {
    std::memcpy(to.data(), data_ + offset, to.size());
    return absl::OkStatus();
  }
  absl::Status Write(uint64_t offset, std::span<const uint8_t> from) override {
    std::memcpy(data_ + offset, from.data(), from.size());
    return absl::OkStatus();
  }

 private:
  uint8_t* data_;
  uint64_t bytes_;
};

absl::Status GpuStatus(int status, const nicd_error& error) {
  return status == NICD_OK ? absl::OkStatus() : nicd::Refused(error.message);
}

class GpuMemory final : public Memory {
 public:
  GpuMemory(const nicd_gpu_buffer& buffer, bool peer_memory)
      : buffer_(buffer), peer_memory_(peer_memory) {}
  GpuMemory(const GpuMemory&) = delete;
  ~GpuMemory() override { nicd_gpu_free(&buffer_); }

  absl::StatusOr<verbs::Mr> Register(ibv_pd* pd, int access) const override {
    if (!peer_memory_)
      return verbs::RegisterDmaBuf(pd, buffer_.dmabuf_fd, buffer_.dmabuf_offset, buffer_.bytes,
                                   access);
    absl::StatusOr<verbs::Mr> mr = verbs::Register(pd, buffer_.pointer, buffer_.bytes, access);
    if (mr.ok()) return mr;
    return nicd::WithContext("peer memory (is nvidia-peermem loaded?)", mr.status());
  }
  uint64_t address() const override {
    return peer_memory_ ? reinterpret_cast<uintptr_t>(buffer_.pointer) : buffer_.dmabuf_offset;
  }
  absl::Status Read(uint64_t offset, std::span<uint8_t> to) const override {
    nicd_error error;
    return GpuStatus(nicd_gpu_read(&buffer_, offset, to.data(), to.size(), &error), error);
  }
  absl::Status Write(uint64_t offset, std::span<const uint8_t> from) override {
    nicd_error error;
    return GpuStatus(nicd_gpu_write(&buffer_, offset, from.data(), from.size(), &error), error);
  }

 private:
  nicd_gpu_buffer buffer_;
  bool peer_memory_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Memory>> Memory::Allocate(MemoryKind kind, uint32_t gpu,
                                                         bool peer_memory, uint64_t bytes) {
  if (kind == MemoryKind::kCuda || kind == MemoryKind::kLevelZero) {
    nicd_gpu_buffer buffer = {.size = sizeof buffer};
    nicd_error error;
    const int api = kind == MemoryKind::kCuda ? NICD_GPU_CUDA : NICD_GPU_LEVEL_ZERO;
    NICD_RETURN_IF_ERROR(GpuStatus(
        nicd_gpu_alloc(api, gpu, bytes, peer_memory ? NICD_GPU_NO_EXPORT : 0, &buffer, &error),
        error));
    return std::make_unique<GpuMemory>(buffer, peer_memory);
  }
  constexpr int kHuge2Mib = MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
  const bool huge = kind == MemoryKind::kHugePages;
  if (huge) bytes = (bytes + (2 << 20) - 1) >> 21 << 21;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (huge ? kHuge2Mib : 0), -1, 0);
  if (data != MAP_FAILED) return std::make_unique<HostMemory>(data, bytes);
  return nicd::Exhausted("cannot allocate ", nicd::BytesText(bytes),
                         huge ? " of huge pages; raise vm.nr_hugepages" : "; use a smaller --size");
}

}  // namespace nicperf
