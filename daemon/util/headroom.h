// What the process can still have before it runs out. Asking first turns the OOM killer, a
// bad_alloc or a library's abort into a refusal that names the limit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace nicd {

struct Demand {
  std::vector<uint64_t> pools;  // Their sizes in bytes.
  uint64_t table_bytes = 0;     // Shared memory too, but never in huge pages.
  uint64_t heap_bytes = 0;
  uint64_t passing_bytes = 0;  // Heap that must stay free, though it is used only for moments.
  uint64_t threads = 0;
  uint64_t descriptors = 0;
  uint64_t mappings = 0;  // Beside those of the pools and the threads.
};

class Headroom {
 public:
  // Kept back from every demand, so that the daemon can always answer a call.
  static constexpr uint64_t kSpareBytes = 16 << 20;
  static constexpr uint64_t kSpareThreads = 4;  // gRPC starts some as calls come.
  static constexpr uint64_t kSpareDescriptors = 8;
  static constexpr uint64_t kSpareMappings = 64;

  // Reads /proc and /sys below `root`.
  static absl::StatusOr<Headroom> Measure(const std::string& root = "");

  // All or nothing. Returns how many of the pools that suit huge pages can have them, counted from
  // the first. `what` is for the message.
  absl::StatusOr<size_t> Take(const Demand& demand, absl::string_view what);

  // For when huge pages that seemed free could not be had.
  void ForgetHugePages() { huge_bytes_ = 0; }

 private:
  enum class Resource { kMemory, kAddressSpace, kPrivateMemory, kDescriptors, kMappings };
  struct Limit {
    Resource resource;
    uint64_t free;
    std::string name;
  };

  void ReadCgroups(const std::string& root);

  std::vector<Limit> limits_;
  uint64_t huge_bytes_ = 0;
};

}  // namespace nicd
