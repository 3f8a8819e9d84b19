#pragma once

#include <cstdio>
#include <cstdlib>

// libFuzzer keeps the input of a run that aborts.
inline void Require(bool condition, int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "the requirement on line %d does not hold\n", line);
  std::abort();
}
