// nicctl run.
#pragma once

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Becomes the program, with the libpcap and socket libraries preloaded. It returns only a failure.
absl::Status RunProgram(const GlobalOptions& global, const RunOptions& options);

}  // namespace nicd::ctl
