// The conformance suite on the guest's card, in every receive mode.
#include "tests/conformance/mlx5/faults.h"

namespace nicd::test {
namespace {

std::vector<RigKind> Rigs() {
  std::vector<RigKind> rigs;
  for (const std::string mode : {"striding", "striding-scatter", "legacy", "verbs"}) {
    for (const bool compress : {false, true}) {
      if (compress && mode == "verbs") continue;
      const ModelRig::Setup setup = {mode, compress};
      rigs.push_back({NameOf(setup), [setup] { return std::make_unique<GuestRig>(setup); }});
    }
  }
  return rigs;
}

INSTANTIATE_TEST_SUITE_P(Guest, Conformance, testing::ValuesIn(Rigs()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Guest, Faults, testing::ValuesIn(Rigs()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nicd::test
