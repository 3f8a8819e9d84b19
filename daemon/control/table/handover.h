// Moves a batch's rules in the drivers. New rules stand before old ones go, wherever a driver
// allows that, so that no packet falls to the kernel in between.
#pragma once

#include <span>

#include "daemon/control/table/step.h"

namespace nicd::handover {

// Installs what is coming, and changes hashes. Undo or Finish must follow.
absl::Status Begin(std::span<FlowStep* const> steps);
void Undo(std::span<FlowStep* const> steps);

// Removes what is going, and stops the flows that are closed.
void Finish(std::span<FlowStep* const> steps);

}  // namespace nicd::handover
