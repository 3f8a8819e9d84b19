// The suite's fixture: a fresh daemon with the rig's interface added.
#pragma once

#include <functional>
#include <ostream>

#include "absl/strings/str_cat.h"
#include "tests/conformance/station.h"

namespace nicd::test {

struct RigKind {
  std::string name;  // Letters, digits and underscores.
  std::function<std::unique_ptr<Rig>()> make;
};

inline void PrintTo(const RigKind& kind, std::ostream* out) { *out << kind.name; }

class Conformance : public testing::TestWithParam<RigKind> {
 protected:
  const std::unique_ptr<Rig> rig_ = GetParam().make();
  Station nicd_{*rig_};
  const Abilities can_ = nicd_.can();
};

}  // namespace nicd::test
