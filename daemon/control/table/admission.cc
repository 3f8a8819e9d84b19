#include "daemon/control/table/admission.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace nicd {
namespace {

// Whether the rules that both versions have stay where they are.
bool StaysInPlace(const FlowStep& step) {
  return step.before.up && step.after &&
         (step.follows || step.after->interface() == step.before.wanted->interface()) &&
         step.after->spec.mirror() == step.before.wanted->spec.mirror();
}

// Removals free room for the rest. Mirrors that were saved with ranks take those back before any
// other chooses.
int TurnOf(const Admission::Group& group) {
  const auto unranked = [](const FlowStep* step) {
    return step->after && step->after->spec.mirror() &&
           std::ranges::any_of(step->after->rules, [](const Rule& rule) { return !rule.rank; });
  };
  if (std::ranges::none_of(group, [](const FlowStep* step) { return step->after != nullptr; }))
    return 0;
  return std::ranges::any_of(group, unranked) ? 2 : 1;
}

}  // namespace

Admission::Admission(const Table& table, std::span<FlowStep* const> steps, bool down_flows_count)
    : steps_(steps) {
  std::set<std::string> edited;
  for (FlowStep* step : steps) {
    edited.insert(step->name);
    if (!step->after || step->stays_down) continue;
    const WantedFlow* before = StaysInPlace(*step) ? step->before.wanted.get() : nullptr;
    AddClaims(*step->after, step, [&](const Rule& rule) {
      return before != nullptr && before->FindRule(rule.id) != nullptr ? Role::kStays
                                                                       : Role::kComes;
    });
  }
  if (std::ranges::none_of(claims_, [](const Claim& claim) { return claim.role == Role::kComes; }))
    return;
  for (FlowStep* step : steps) {
    if (!step->before.up) continue;
    const WantedFlow* after = StaysInPlace(*step) ? step->after.get() : nullptr;
    // Those that stay have been claimed above, so the role that they get here is passed over.
    AddClaims(*step->before.wanted, step, [&](const Rule& rule) {
      return after != nullptr && after->FindRule(rule.id) != nullptr ? Role::kStays : Role::kGoes;
    });
  }
  for (const auto& [name, entry] : table.flows) {
    if (edited.contains(name) || (!entry.up && !down_flows_count) ||
        !indexes_.contains({entry.wanted->interface(), entry.wanted->spec.mirror()})) {
      continue;
    }
    AddClaims(*bystanders_.emplace_back(entry.wanted), nullptr,
              [](const Rule&) { return Role::kStays; });
  }
}

void Admission::AddClaims(const WantedFlow& flow, FlowStep* step,
                          absl::FunctionRef<Role(const Rule&)> role_of) {
  OverlapIndex& index = indexes_[{flow.interface(), flow.spec.mirror()}];
  const bool is_old = step != nullptr && &flow != step->after.get();
  // Those with a rank come before those without, and so choose first.
  std::map<std::pair<uint32_t, Role>, uint32_t> numbers;
  for (const Rule& rule : flow.rules) {
    const Role role = role_of(rule);
    if (is_old && role == Role::kStays) continue;
    const auto [number, fresh] =
        numbers.try_emplace({rule.rank.value_or(kMirrorRanks), role}, claims_.size());
    if (fresh) claims_.push_back({&flow, step, role, &index, rule.rank, role != Role::kComes});
    if (role == Role::kComes) claims_[number->second].rules.push_back(&rule);
    index.Add(rule, number->second);
  }
  if (step == nullptr) return;
  for (const auto& [key, number] : numbers) claims_of_[step].push_back(&claims_[number]);
}

void Admission::Search(const Claim& claim, absl::FunctionRef<bool(const Claim&)> wanted,
                       absl::FunctionRef<void(const Claim&, const Rule&)> found) {
  ++searches_;
  for (const Rule* rule : claim.rules) {
    claim.index->Search(
        rule->match,
        [&](uint32_t number) {
          const Claim& other = claims_[number];
          return &other != &claim && other.seen != searches_ && wanted(other);
        },
        [&](uint32_t number, const Rule& theirs) {
          claims_[number].seen = searches_;
          found(claims_[number], theirs);
        });
  }
}

std::vector<Admission::Group> Admission::Groups() {
  std::map<const FlowStep*, size_t> places;
  for (const FlowStep* step : steps_) places.emplace(step, places.size());
  std::vector<size_t> parents(steps_.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](size_t at) {
    while (parents[at] != at) at = parents[at] = parents[parents[at]];
    return at;
  };
  const auto goes = [](const Claim& claim) { return claim.role == Role::kGoes; };
  if (std::ranges::any_of(claims_, goes)) {
    for (const Claim& claim : claims_) {
      // A saved flow that only waits to come up must not hold back the change that makes its way.
      if (claim.step == nullptr || !claim.step->edited) continue;
      Search(claim, goes, [&](const Claim& other, const Rule&) {
        const size_t one = root(places.at(claim.step));
        const size_t two = root(places.at(other.step));
        parents[std::max(one, two)] = std::min(one, two);
      });
    }
  }
  std::vector<Group> groups(steps_.size());
  for (size_t at = 0; at < steps_.size(); ++at) groups[root(at)].push_back(steps_[at]);
  std::vector<Group> ordered;
  for (const int turn : {0, 1, 2}) {
    for (const Group& group : groups) {
      if (!group.empty() && TurnOf(group) == turn) ordered.push_back(group);
    }
  }
  return ordered;
}

absl::Status Admission::AdmitOwner(const Claim& claim) {
  absl::Status status;
  Search(
      claim,
      [&](const Claim& other) { return status.ok() && other.counts && other.step != claim.step; },
      [&](const Claim& other, const Rule& rule) {
        status = absl::AlreadyExistsError(absl::StrCat(
            "this would overlap flow ", other.flow->name(), " (its rule ", rule.id, ": ",
            ToString(rule.match),
            "); to share its packets, attach another reader to that flow, or add a --mirror flow"));
      });
  return status;
}

// The lowest rank that is free keeps the others open for a mirror that overlaps many.
absl::Status Admission::AdmitMirror(Claim& claim) {
  constexpr uint32_t kAll = (1 << kMirrorRanks) - 1;
  uint32_t taken = 0;
  uint32_t own = 0;
  const auto ranks_of = [&](const Claim& other) -> uint32_t& {
    return other.step == claim.step ? own : taken;
  };
  Search(
      claim,
      [&](const Claim& other) {
        return other.counts && other.rank && (ranks_of(other) >> *other.rank & 1) == 0;
      },
      [&](const Claim& other, const Rule&) { ranks_of(other) |= 1 << other.rank.value_or(0); });
  if (taken == kAll) {
    return Exhausted(
        kMirrorRanks,
        " mirrors already overlap this one, which is the limit; attach to one of them instead");
  }
  const uint32_t open = (own == 0 ? kAll : std::has_single_bit(own) ? own : 0) & ~taken;
  if (open == 0) {
    return absl::AlreadyExistsError(absl::StrCat(
        "this would overlap both a rule that flow ", claim.flow->name(),
        " has and a mirror of the same priority; leave out the part that the flow already matches, "
        "or put the rule in a new mirror"));
  }
  if (!claim.rank || (open >> *claim.rank & 1) == 0) claim.rank = std::countr_zero(open);
  std::vector<Rule>& rules = claim.step->after->rules;
  for (const Rule* rule : claim.rules) rules[rule - rules.data()].rank = claim.rank;
  return absl::OkStatus();
}

void Admission::SetCounts(const Group& group, Role role, bool counts) {
  for (const FlowStep* step : group) {
    for (Claim* claim : claims_of_[step]) {
      if (claim->role == role) claim->counts = counts;
    }
  }
}

absl::Status Admission::Admit(const Group& group) {
  SetCounts(group, Role::kGoes, false);
  for (const FlowStep* step : group) {
    for (Claim* claim : claims_of_[step]) {
      if (claim->role != Role::kComes) continue;
      absl::Status status = claim->flow->spec.mirror() ? AdmitMirror(*claim) : AdmitOwner(*claim);
      if (!status.ok()) {
        Withdraw(group);
        return group.size() > 1 ? WithContext("flow " + step->name, status) : status;
      }
      claim->counts = true;
    }
  }
  return absl::OkStatus();
}

void Admission::Withdraw(const Group& group) {
  SetCounts(group, Role::kComes, false);
  SetCounts(group, Role::kGoes, true);
}

}  // namespace nicd
