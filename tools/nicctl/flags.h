// The command line: every command and flag. CLI11's header stays behind this one.
#pragma once

#include "absl/status/status.h"

namespace nicd::ctl {

// Parses the arguments and runs the command that they name, or prints the help or the version.
absl::Status Run(int argc, const char* const* argv);

}  // namespace nicd::ctl
