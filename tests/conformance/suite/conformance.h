// The suite's fixture: a fresh daemon with the rig's interface added.
#pragma once

#include <functional>
#include <ostream>

#include "tests/conformance/testbed.h"

namespace nicd::test {

struct RigKind {
  std::string name;  // Letters, digits and underscores.
  std::function<std::unique_ptr<Rig>()> make;
};

inline void PrintTo(const RigKind& kind, std::ostream* out) { *out << kind.name; }

class Conformance : public testing::TestWithParam<RigKind> {
 protected:
  Conformance() { Must(bed_.AddInterface()); }

  const std::unique_ptr<Rig> rig_ = GetParam().make();
  const Abilities can_ = rig_->abilities();
  Testbed bed_{*rig_};
};

}  // namespace nicd::test
