// Whether LD_PRELOAD will have its way with a program. Where it does not, the loader says nothing.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace nicd::ctl {

// As a shell would. The result has a slash.
absl::StatusOr<std::string> FindProgram(const std::string& name);

// An error where it cannot work, and warnings where it may not.
absl::StatusOr<std::vector<std::string>> CheckPreloadable(const std::string& path);

}  // namespace nicd::ctl
