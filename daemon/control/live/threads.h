// Where work runs. docs/internals/control.md says which thread owns what.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "daemon/dataplane/poller_set.h"
#include "daemon/util/worker.h"

namespace nicd {

struct Threads {
  EventLoop& control;
  PollerSet& pollers;
  // A caller that steps `control` itself can give that loop for every worker.
  std::function<absl::StatusOr<Worker>(const std::string& name)> start_worker = StartWorker;
};

// Locks and frees clients' memory, which takes time in proportion to its size.
struct MemoryWorkers {
  static constexpr uint64_t kLargeBytes = 16 << 20;

  // Small jobs stay on the control thread, where they cannot queue behind gigabytes.
  EventLoop& For(uint64_t bytes) const { return bytes > kLargeBytes ? large : control; }

  EventLoop& control;
  EventLoop& large;
};

// What a worker has last read from a driver, for any thread.
template <typename T>
class Latest {
 public:
  T Get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }
  void Set(T value) {
    const std::lock_guard lock(mutex_);
    value_ = std::move(value);
  }

 private:
  mutable std::mutex mutex_;
  T value_ = {};
};

}  // namespace nicd
