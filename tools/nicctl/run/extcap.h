// Wireshark's extcap interface. A link to nicctl in its extcap folder is all that it takes.
#pragma once

#include "absl/status/status.h"

namespace nicd::ctl {

bool IsExtcapCall(int argc, const char* const* argv);
absl::Status ServeExtcap(int argc, const char* const* argv);

}  // namespace nicd::ctl
