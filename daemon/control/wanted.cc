#include "daemon/control/wanted.h"

#include <algorithm>
#include <random>

namespace nicd {

WantedFlow WantedFlow::From(const v1::SavedFlow& saved) {
  WantedFlow flow = {.spec = saved.spec(), .id = saved.id(), .last_rule_id = saved.last_rule_id()};
  RuleProtos protos;
  protos.Swap(flow.spec.mutable_rules());
  if (!protos.empty()) {  // A flow's rules can all have been removed.
    absl::StatusOr<std::vector<Rule>> rules = ParseRules(protos);
    flow.damage = rules.status();
    if (rules.ok()) flow.rules = *std::move(rules);
  }
  const bool ranked = flow.spec.mirror() && saved.ranks_size() == protos.size();
  for (int i = 0; i < std::ssize(flow.rules); ++i) {
    flow.rules[i].id = protos[i].id();
    if (ranked && saved.ranks(i) < kMirrorRanks) flow.rules[i].rank = saved.ranks(i);
  }
  std::vector<Rule>& rules = flow.rules;
  std::ranges::sort(rules, {}, &Rule::id);
  if (flow.id == 0 || flow.last_rule_id > kMaxRuleId ||
      (!rules.empty() && (rules.front().id == 0 || rules.back().id > flow.last_rule_id)) ||
      std::ranges::adjacent_find(rules, {}, &Rule::id) != rules.end()) {
    flow.damage.Update(
        absl::DataLossError("its saved ids are impossible; remove the flow and add it again"));
  }
  return flow;
}

v1::SavedFlow WantedFlow::ToSaved() const {
  v1::SavedFlow saved;
  *saved.mutable_spec() = spec;
  saved.set_id(id);
  saved.set_last_rule_id(last_rule_id);
  for (const Rule& rule : rules) {
    *saved.mutable_spec()->add_rules() = ToProto(rule);
    if (spec.mirror()) saved.add_ranks(rule.rank.value_or(kMirrorRanks));
  }
  return saved;
}

v1::SavedFlow WantedFlow::ToIds() const {
  v1::SavedFlow saved = ToSaved();
  v1::FlowSpec bare;
  bare.set_name(name());
  bare.set_mirror(spec.mirror());
  bare.mutable_rules()->Swap(saved.mutable_spec()->mutable_rules());
  saved.mutable_spec()->Swap(&bare);
  return saved;
}

void WantedFlow::TakeSizes(const WantedFlow& other) {
  v1::FlowSpec sized = other.spec;
  sized.set_hash_addresses(spec.hash_addresses());
  *sized.mutable_allow_users() = spec.allow_users();
  *sized.mutable_allow_groups() = spec.allow_groups();
  spec = std::move(sized);
}

Hashing WantedFlow::hashing() const {
  using enum Hashing::Kind;
  // One queue has nothing to spread, and is not worth the other kinds' entries on a card.
  if (HasLegacyHash() || spec.queues() <= 1) {
    const auto names_protocol = [](const Rule& rule) {
      return rule.match.protocol != Protocol::kAny;
    };
    return {kLegacy, !spec.hash_addresses() && std::ranges::all_of(rules, names_protocol)};
  }
  // Rules say nothing of what is in a tunnel, and a mirror could not change its hash for a new one.
  const bool one_way = spec.hash() == "one-way" || (spec.hash() == "auto" && !spec.hash_inner() &&
                                                    !spec.mirror() && !HaveWayBack(rules));
  return Afford({one_way ? kOneWay : kSymmetric, !spec.hash_addresses(), spec.hash_inner()}, rules,
                spec.mirror());
}

const Rule* WantedFlow::FindRule(uint32_t rule_id) const {
  const auto found = std::ranges::lower_bound(rules, rule_id, {}, &Rule::id);
  return found != rules.end() && found->id == rule_id ? &*found : nullptr;
}

bool IsCapture(const v1::InterfaceSpec& spec) { return spec.device().starts_with("pcap:"); }

std::vector<Rule> RulesOnlyIn(const WantedFlow& flow, const WantedFlow& other) {
  std::vector<Rule> rules;
  std::ranges::set_difference(flow.rules, other.rules, std::back_inserter(rules), {}, &Rule::id,
                              &Rule::id);
  return rules;
}

uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

uint64_t IdOfText(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash | 1;
}

}  // namespace nicd
