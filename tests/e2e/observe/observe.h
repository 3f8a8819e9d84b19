// Watching one thread of a child process from outside.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace nicd::test {

// The numbers of the system calls that `thread` begins during `action`, or nothing without ptrace.
std::optional<std::vector<uint64_t>> SystemCallsDuring(pid_t thread,
                                                       const std::function<void()>& action);

class AllocationCounter {
 public:
  Args environment() const;  // For the processes to be watched.
  uint64_t Of(pid_t thread) const;

 private:
  TempDir dir_;
};

}  // namespace nicd::test
