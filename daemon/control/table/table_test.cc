// Merge and Diff as values, and the index of overlaps against trying every pair.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "daemon/control/table/diff.h"
#include "daemon/control/table/merge.h"
#include "daemon/flow/overlap.h"

namespace nicd {
namespace {

WantedFlow FlowOf(const std::string& name, const std::vector<uint16_t>& ports) {
  WantedFlow flow = {.origin = Origin::kFile};
  flow.spec.set_name(name);
  for (const uint16_t port : ports)
    flow.rules.push_back({.id = port, .match = {Protocol::kUdp, {port, port}}});
  flow.last_rule_id = ports.back();
  return flow;
}

WantedInterface InterfaceOf(Origin origin, const std::string& name, const std::string& device) {
  WantedInterface interface = {.origin = origin};
  interface.spec.set_name(name);
  interface.spec.set_device(device);
  return interface;
}

class Merging : public testing::Test {
 protected:
  void Enter(const WantedInterface& interface) {
    table_.interfaces[interface.spec.name()] = {std::make_shared<WantedInterface>(interface), true};
  }
  Merged Run(bool only_down = false) { return Merge(table_, file_, memory_, machine_, only_down); }

  Table table_;
  Declared file_;
  FileMemory memory_;
  // A device's first letter tells which port it is.
  Machine machine_ = {
      .locate =
          [](const auto& spec) {
            return Device{.spec = spec, .identity = spec.device().substr(0, 1)};
          },
      .only_port = [this] { return machine_.locate(InterfaceOf({}, "card", "card").spec); },
      .new_id = [](const auto&) { return 99; }};
};

TEST_F(Merging, AnInterfaceIsKnownByItsNameAndThenByItsDevice) {
  Enter(InterfaceOf(Origin::kSaved, "old", "a1"));
  Enter(InterfaceOf(Origin::kFile, "same", "b1"));
  Enter(InterfaceOf(Origin::kFile, "gone", "c1"));
  file_.interfaces = {InterfaceOf(Origin::kFile, "new", "a2"),
                      InterfaceOf(Origin::kFile, "same", "d1")};
  const std::vector<InterfaceEdit> edits = Run().edit.interfaces;
  ASSERT_EQ(edits.size(), 3U);
  EXPECT_EQ(edits[0].name + ">" + edits[0].wanted->spec.name(), "old>new");
  EXPECT_EQ(edits[1].name + ">" + edits[1].wanted->spec.device(), "same>d1");
  EXPECT_TRUE(edits[2].name == "gone" && !edits[2].wanted);
  EXPECT_TRUE(Run(/*only_down=*/true).edit.interfaces.empty());
}

TEST_F(Merging, RulesKeepTheirIdsAndNoIdComesBack) {
  (memory_.flows["f"] = FlowOf("f", {2, 3, 4})).id = 7;
  file_.flows = {FlowOf("f", {1, 3}), FlowOf("g", {8})};
  const std::vector<FlowEdit> edits = Run().edit.flows;
  EXPECT_EQ(edits[0].wanted->id, 7U);
  EXPECT_EQ(edits[0].wanted->FindRule(3)->match.dst_ports.first, 3);
  EXPECT_EQ(edits[0].wanted->FindRule(5)->match.dst_ports.first, 1);
  EXPECT_EQ(edits[1].wanted->id, 99U);
  EXPECT_EQ(edits[1].wanted->rules[0].id, 1U);
}

TEST_F(Merging, AFlowWithNoInterfaceTakesTheCardAndKeepsToItsChoice) {
  Enter(InterfaceOf(Origin::kSaved, "eth0", "eth0"));
  file_.flows = {FlowOf("f", {1})};
  EXPECT_EQ(Run().edit.flows[0].wanted->interface(), "card");
  const auto card = std::exchange(machine_.only_port, [] { return absl::NotFoundError("none"); });
  memory_.default_interface = Run().default_interface;
  machine_.only_port = card;
  EXPECT_EQ(Run().edit.flows[0].wanted->interface(), "eth0");
}

TEST(Diff, TellsWhatChangesInPlaceFromWhatRebuilds) {
  const WantedFlow running = FlowOf("f", {1, 2});
  const auto action = [&](const std::function<void(v1::FlowSpec&)>& edit) {
    WantedFlow wanted = running;
    edit(wanted.spec);
    return Diff(running, wanted).action;
  };
  EXPECT_EQ(action([](auto& spec) { spec.set_buffer_bytes(kDefaultFlowBytes); }), Action::kNone);
  EXPECT_EQ(action([](auto& spec) { spec.add_allow_users("u"); }), Action::kChange);
  EXPECT_EQ(action([](auto& spec) { spec.set_max_readers(2); }), Action::kChange);
  EXPECT_EQ(action([](auto& spec) { spec.set_queues(2); }), Action::kRebuild);
  EXPECT_EQ(Diff(running, FlowOf("f", {2, 3})).details,
            (std::vector<std::string>{"add rule 3 (--udp 3)", "remove rule 1 (--udp 1)"}));
}

// A field that Diff does not know would be changed on the disk and not in the flow.
TEST(Diff, SeesEveryField) {
  const auto each_field = [](const auto& running) {
    const google::protobuf::Reflection& fields = *running.spec.GetReflection();
    for (int i = 0; i < running.spec.GetDescriptor()->field_count(); ++i) {
      const auto* field = running.spec.GetDescriptor()->field(i);
      if (field->name() == "rules" || field->name() == "name") continue;
      auto wanted = running;
      const std::string_view type = field->type_name();
      if (type == "bool") fields.SetBool(&wanted.spec, field, true);
      if (type == "uint32") fields.SetUInt32(&wanted.spec, field, 64);
      if (type == "uint64") fields.SetUInt64(&wanted.spec, field, 1 << 20);
      if (type == "double") fields.SetDouble(&wanted.spec, field, 2);
      if (type == "string" && field->is_repeated()) fields.AddString(&wanted.spec, field, "x");
      if (type == "string" && !field->is_repeated()) fields.SetString(&wanted.spec, field, "x");
      EXPECT_NE(Diff(running, wanted).action, Action::kNone) << field->name();
    }
  };
  each_field(FlowOf("f", {1}));
  each_field(InterfaceOf(Origin::kFile, "i", "a"));
}

TEST(OverlapIndex, FindsJustThePairsThatOverlap) {
  std::mt19937 random(1);
  const auto below = [&](uint32_t bound) { return static_cast<uint16_t>(random() % bound); };
  std::vector<Rule> rules(800);
  OverlapIndex index;
  for (Rule& rule : rules) {
    Match& match = rule.match;
    const uint16_t port = below(200);
    if (below(8) != 0)
      match = {below(2) == 0 ? Protocol::kUdp : Protocol::kTcp, {port, uint16_t(port + below(9))}};
    if (below(2) == 0) match.vlan = below(4);
    if (below(4) == 0) match.src_mac = Mac{2, 0, 0, 0, 0, uint8_t(below(3))};
    if (below(3) == 0)
      match.dst = *ParsePrefix(absl::StrCat("10.", below(4), ".0.0/", 16 + below(17)));
    if (below(3) == 0 && !match.dst)
      match.src = *ParsePrefix(absl::StrCat("2001::", below(3), ":0/", 112 + below(17)));
    match = *Complete(match);
    index.Add(rule, rule.id = (&rule - rules.data()) / 50);
  }
  size_t pairs = 0;
  for (const Rule& rule : rules) {
    std::set<const Rule*> expected;
    std::set<const Rule*> found;
    for (const Rule& other : rules) {
      if (other.id != rule.id && Overlap(rule.match, other.match)) expected.insert(&other);
    }
    index.Search(
        rule.match, [&](uint32_t owner) { return owner != rule.id; },
        [&](uint32_t, const Rule& other) { found.insert(&other); });
    ASSERT_EQ(found, expected);
    pairs += found.size();
  }
  EXPECT_GT(pairs, 10'000U);
}

}  // namespace
}  // namespace nicd
