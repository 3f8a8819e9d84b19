// Stopping in good order on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include <chrono>

namespace nicd::ctl {

// A signal can come just before a sleep, or go to another thread, so no sleep is longer than this.
inline constexpr std::chrono::nanoseconds kStopLatency = std::chrono::milliseconds(100);

// What becomes of a system call that is blocked when the signal comes.
enum class OnStop {
  kInterrupt,
  kFinishOutput,  // A write goes on. If it has stalled, a second signal ends the program.
};

// From now on those signals set StopRequested, and SIGPIPE is ignored.
void CatchStopSignals(OnStop on_stop);

bool StopRequested();

// Needs no kStopLatency. Returns false if `output` is a pipe whose reader has left.
bool SleepUntilReadableOrStopped(int fd, int output,
                                 std::chrono::steady_clock::time_point deadline);

}  // namespace nicd::ctl
