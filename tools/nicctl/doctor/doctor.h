// nicctl doctor: whether this machine is fit to run nicd, and what to do if not.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Prints every finding. Fails only for one that would stop nicd.
absl::Status Doctor(const GlobalOptions& global, const std::string& device);

}  // namespace nicd::ctl
