// nicctl assemble and nicctl arbitrate. They need only attach.sock.
#pragma once

#include "absl/status/status.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

std::string ProtocolNames();

absl::Status Assemble(const GlobalOptions& global, const StreamOptions& options);
absl::Status Arbitrate(const GlobalOptions& global, const StreamOptions& options);

}  // namespace nicd::ctl
