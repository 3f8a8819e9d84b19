// What one side brings to every test: its NICs and its kind of memory.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/verbs/handles.h"

namespace nicperf {

namespace verbs = nicd::verbs;

enum class MemoryKind { kHost, kHugePages, kCuda, kLevelZero };

struct LocalOptions {
  std::vector<std::string> devices;  // NAME[:PORT]. Default: the first with an active port.
  std::optional<uint32_t> gid_index;
  uint32_t mtu = 0;  // In bytes. Default: the port's.
  uint32_t traffic_class = 0;
  bool relaxed_ordering = true;
  MemoryKind memory = MemoryKind::kHost;
  std::vector<uint32_t> gpus = {0};
  bool peer_memory = false;  // Register GPU memory by its pointer, instead of as a dma-buf.
  bool odp = false;
  uint32_t proxy_block_bytes = 0;  // Stage writes from a GPU through host memory.

  bool on_gpu() const { return memory == MemoryKind::kCuda || memory == MemoryKind::kLevelZero; }
};

absl::Status Check(const LocalOptions& options);

struct Nic {
  static absl::StatusOr<std::vector<Nic>> OpenAll(const LocalOptions& options);

  // Unless one was named: RoCE v2 with the address of the TCP connection, or the nearest to that.
  absl::Status ChooseGid(const LocalOptions& options, const std::array<uint8_t, 16>& local_address);

  verbs::Context context;
  verbs::Pd pd;
  uint8_t port = 1;
  ibv_port_attr attributes = {};
  ibv_device_attr limits = {};
  ibv_mtu mtu = IBV_MTU_1024;
  uint8_t traffic_class = 0;
  uint32_t gid_index = 0;
  ibv_gid gid = {};
};

// A buffer in host or GPU memory.
class Memory {
 public:
  static absl::StatusOr<std::unique_ptr<Memory>> Allocate(MemoryKind kind, uint32_t gpu,
                                                          bool peer_memory, uint64_t bytes);
  virtual ~Memory() = default;

  virtual absl::StatusOr<verbs::Mr> Register(ibv_pd* pd, int access) const = 0;
  // As the NIC knows it. The CPU may use it as a pointer only in host memory.
  virtual uint64_t address() const = 0;
  virtual absl::Status Read(uint64_t offset, std::span<uint8_t> to) const = 0;
  virtual absl::Status Write(uint64_t offset, std::span<const uint8_t> from) = 0;
};

}  // namespace nicperf
