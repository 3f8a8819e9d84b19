// What it takes to get from what runs to what is wanted. These functions change nothing.
#pragma once

#include <string>
#include <vector>

#include "daemon/control/wanted.h"

namespace nicd {

// In the order of how much each disturbs.
enum class Action { kNone, kChange, kCreate, kRebuild, kRemove };

// As in v1::Change.
const char* Name(Action action);

struct Difference {
  void Add(Action needed, std::string detail);

  Action action = Action::kNone;
  std::vector<std::string> details;
};

// Both grants have been looked up. Two things that these cannot see may yet call for a rebuild: a
// narrower grant, if somebody outside it has had the pools, and another device or mode.
Difference Diff(const WantedFlow& running, const WantedFlow& wanted);
Difference Diff(const WantedInterface& running, const WantedInterface& wanted);

// Whether the two differ only in their names and grants.
bool SameHardware(const v1::InterfaceSpec& a, const v1::InterfaceSpec& b);

}  // namespace nicd
