// nicctl loopback: sends a pattern from one interface, and checks that it reaches another.
#pragma once

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

absl::Status Loopback(const GlobalOptions& global, const LoopbackOptions& options);

}  // namespace nicd::ctl
