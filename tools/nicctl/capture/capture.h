// `nicctl capture`: an ordinary reader, so it needs attach.sock alone.
#pragma once

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Runs until the count is reached, the flow ends, or SIGINT or SIGTERM arrives.
absl::Status Capture(const GlobalOptions& global, const CaptureOptions& options);

}  // namespace nicd::ctl
