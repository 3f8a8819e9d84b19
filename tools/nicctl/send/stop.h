// Stopping in good order on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include <chrono>

namespace nicd::ctl {

// A signal can come just before a sleep, or go to another thread, so no sleep is longer than this.
inline constexpr std::chrono::nanoseconds kStopLatency = std::chrono::milliseconds(100);

// From now on those signals only interrupt system calls and set StopRequested, and SIGPIPE is
// ignored.
void CatchStopSignals();

bool StopRequested();

}  // namespace nicd::ctl
