// nicctl top: rates, drops, readers and pollers, as they change.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// An empty `flow` means all of them.
absl::Status Top(const GlobalOptions& global, const std::string& flow, const WatchOptions& options);

}  // namespace nicd::ctl
