// The client library's time, and a clock that tests can replace.
#pragma once

#include "client/lib/clock.h"

namespace nicd::streams {

using lib::After;
using lib::DeadlineAfter;
using lib::kMillisecond;
using lib::kNever;
using lib::kSecond;
using lib::ToTimespec;

using Clock = int64_t (*)();

inline int64_t Now() { return lib::Now(); }

}  // namespace nicd::streams
