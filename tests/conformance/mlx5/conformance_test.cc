// The suite in every receive mode of every card.
#include "tests/conformance/suite/conformance.h"

#include "tests/conformance/mlx5/model_rig.h"

namespace nicd::test {
namespace {

std::vector<RigKind> Rigs() {
  using nicsim::Card;
  std::vector<RigKind> rigs;
  const auto add = [&](const ModelSetup& setup) {
    rigs.push_back({NameOf(setup), [setup] { return std::make_unique<ModelRig>(setup); }});
  };
  for (const Card card : {Card::kCx4, Card::kCx4Lx, Card::kCx5, Card::kCx6Dx, Card::kCx7}) {
    // The newer profiles behave alike, so they share out what is not known of real cards.
    const nicsim::Options options = {.card = card,
                                     .max_block = card == Card::kCx5 ? 13U : 64U,
                                     .blocks_cross_ring_end = card != Card::kCx6Dx,
                                     .extra_strides = card == Card::kCx7 ? 1U : 0U,
                                     .newest_group_wins = card == Card::kCx7};
    for (const bool compress : {false, true}) {
      if (card >= Card::kCx4Lx) add({options, "striding", compress});
      if (card >= Card::kCx5) add({options, "striding-scatter", compress});
      add({options, "legacy", compress});
    }
    add({options, "verbs"});
  }
  add({{.without = nicsim::kRss | nicsim::kFlowCounters | nicsim::kClockInfo}, "verbs"});
  add({{.without = nicsim::kCqeV1}, "verbs"});
  return rigs;
}

INSTANTIATE_TEST_SUITE_P(Model, Conformance, testing::ValuesIn(Rigs()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nicd::test
