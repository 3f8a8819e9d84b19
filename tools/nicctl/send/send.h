// nicctl send: plays a capture file out of an interface. It needs only attach.sock.
#pragma once

#include "absl/status/statusor.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// Bits a second, with an optional unit in powers of 1,000: 10G, 2.5 Gbit/s, 100Mbps or 1e9.
absl::StatusOr<double> ParseBitrate(const std::string& text);

// Fails unless every frame left.
absl::Status Send(const GlobalOptions& global, const SendOptions& options);

}  // namespace nicd::ctl
