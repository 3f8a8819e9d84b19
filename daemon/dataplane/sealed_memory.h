// Shared memory that only the daemon and the card can write, with every page faulted in.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/status.h"
#include "shm/region.h"

namespace nicd {

// For pages that are not yet faulted in. Only a preference: remote memory is better than no flow.
void PreferNode(std::span<uint8_t> memory, uint32_t node);

struct SealedMemory {
  struct Options {
    std::optional<uint32_t> numa_node;  // A preference.
    bool huge_pages = false;
    const std::atomic<bool>* cancelled = nullptr;
  };

  // Slow. The caller has made sure that there is the memory.
  static absl::StatusOr<SealedMemory> Create(const char* name, uint64_t bytes,
                                             const Options& options);

  shm::Fd fd;
  shm::Mapping mapping;
};

}  // namespace nicd
