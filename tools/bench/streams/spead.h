// The assembler against spead2's chunking receiver, on one stream in memory from spead2's sender.
#pragma once

#include "tools/bench/common/report.h"

namespace nicd::bench {

// Only leaves a note where spead2 is not installed.
void RaceSpead2(Report& report);

}  // namespace nicd::bench
