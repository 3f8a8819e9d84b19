// Failures, as a status and a sentence.
#pragma once

#include <nicd/nicd.h>

namespace nicd::lib {

// Stores both in `error`, with control characters replaced, and returns `code`.
[[gnu::cold, gnu::format(printf, 3, 4)]] int Fail(nicd_error* error, int code, const char* format,
                                                  ...);

// The same for a system call that has just failed with errno.
[[gnu::cold]] int FailCall(nicd_error* error, const char* call);

// The same for a wait for the daemon that has timed out.
[[gnu::cold]] int FailUnanswered(nicd_error* error);

}  // namespace nicd::lib
