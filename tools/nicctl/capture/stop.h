// The signals that end a capture.
#pragma once

#include <chrono>

namespace nicd::ctl::capture {

void HandleSignals();
bool StopWasRequested();

// Returns false if `output` is a pipe whose reader has left.
bool SleepUntilReadableOrStopped(int fd, int output,
                                 std::chrono::steady_clock::time_point deadline);

}  // namespace nicd::ctl::capture
