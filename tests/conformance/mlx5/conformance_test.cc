// The suite on the model in the daemon's process, in every receive mode of every card.
#include "tests/conformance/mlx5/faults.h"

namespace nicd::test {
namespace {

RigKind Kind(const std::string& card, const ModelRig::Setup& setup) {
  return {card + "_" + NameOf(setup), [setup] { return std::make_unique<ProcessRig>(setup); }};
}

// The newer profiles behave alike, so they share out what is not known of real cards.
const std::map<std::string, Args> kCards = {
    {"cx4", {"--cross-ring-end"}},
    {"cx4lx", {"--cross-ring-end"}},
    {"cx5", {"--cross-ring-end", "--max-block", "13"}},
    {"cx6dx", {}},
    {"cx7", {"--cross-ring-end", "--extra-strides", "1", "--newest-group-wins"}}};

std::vector<RigKind> RigsOf(const std::string& name) {
  const Args card = Join({"--card", name}, kCards.at(name));
  std::vector<RigKind> rigs = {Kind(name, {"verbs", false, card})};
  for (const bool compress : {false, true}) {
    if (name != "cx4") rigs.push_back(Kind(name, {"striding", compress, card}));
    if (!name.starts_with("cx4")) rigs.push_back(Kind(name, {"striding-scatter", compress, card}));
    rigs.push_back(Kind(name, {"legacy", compress, card}));
  }
  return rigs;
}

std::vector<RigKind> AllRigs() {
  std::vector<RigKind> rigs = {Kind("no_rss", {"verbs",
                                               false,
                                               {"--without", "rss", "--without", "flow-counters",
                                                "--without", "clock-info"}}),
                               Kind("old_cqes", {"verbs", false, {"--without", "cqe-v1"}})};
  for (const auto& [name, options] : kCards)
    std::ranges::move(RigsOf(name), std::back_inserter(rigs));
  return rigs;
}

INSTANTIATE_TEST_SUITE_P(Model, Conformance, testing::ValuesIn(AllRigs()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Model, Faults, testing::ValuesIn(RigsOf("cx6dx")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nicd::test
