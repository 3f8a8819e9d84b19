// Reading the facts that doctor judges, from /proc, /sys, the devices and the daemon.
#pragma once

#include <string>

#include "tools/nicctl/doctor/checks.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

// An empty `device` means the daemon's interfaces, or else every RDMA port.
Facts Gather(const GlobalOptions& global, const std::string& device);

}  // namespace nicd::ctl
