// nicctl send: plays a capture file out of an interface. It needs only attach.sock.
#pragma once

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Fails unless every frame left.
absl::Status Send(const GlobalOptions& global, const SendOptions& options);

}  // namespace nicd::ctl
