// The process's own limits.
#pragma once

#include <sys/resource.h>

namespace nicd {

// Raises the soft limits on descriptors and locked memory to the hard ones.
inline void RaiseLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace nicd
