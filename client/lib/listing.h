// Asks the daemon which flows this user may read.
#pragma once

#include <nicd/nicd.h>

namespace nicd::lib {

// The list is one block from malloc.
int ListFlows(const nicd_options& options, nicd_flow** first, nicd_error* error);

}  // namespace nicd::lib
