// Attaching, for the commands that read flows.
#pragma once

#include <nicd/nicd.hpp>

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Subscribes too, and waits for the flow if asked to. Throws Error.
Reader Attach(const GlobalOptions& global, const CaptureOptions& options);

absl::Status ToStatus(const Error& error);

}  // namespace nicd::ctl
