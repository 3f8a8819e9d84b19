// Keeper at start-up and on reload. Everything begins as down, and BringUp does the rest.
#include <algorithm>
#include <set>

#include "daemon/control/state/keeper.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

constexpr Nanos kFirstRetry = 100 * kMillisecond;
constexpr Nanos kLastRetry = 5 * kSecond;

absl::Status NotTriedYet() { return absl::UnavailableError("it is being set up"); }

bool Same(const google::protobuf::Message& a, const google::protobuf::Message& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

v1::FlowSpec WithoutRules(v1::FlowSpec spec) {
  spec.clear_rules();
  return spec;
}

// Equal for two ways of writing one rule.
std::string Canonical(const Rule& rule) {
  return absl::StrCat(ToString(rule.match), rule.join ? " joined" : "");
}

// A declared flow is not saved, so its readers know it after a restart by its name: FNV-1a.
uint64_t DeclaredId(const std::string& name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : name) hash = (hash ^ c) * 0x100000001b3;
  return hash | 1;
}

// Tries one entry of `down` again, and logs if the outcome is new.
template <typename Attempt>
void Retry(Registry::Down& down, absl::string_view kind, const std::string& name, Attempt attempt) {
  const absl::Status before = down.extract(name).mapped();
  const absl::Status status = attempt();
  if (status.ok()) return;
  if (status != before)
    log::Error(kind, " ", name, " is down: ", status.message(), " (will keep trying)");
  down[name] = status;
}

}  // namespace

absl::Status Keeper::Restore(const Declared& declared) {
  NICD_ASSIGN_OR_RETURN(const StateStore::Contents saved, store_.Load());
  for (const v1::InterfaceSpec& intent : saved.interfaces) {
    interfaces_[intent.name()] = {Origin::kSaved, intent};
    registry_.down_interfaces()[intent.name()] = NotTriedYet();
  }
  for (const v1::SavedFlow& intent : saved.flows) {
    flows_[intent.spec().name()] = {Origin::kSaved, intent};
    registry_.down_flows()[intent.spec().name()] = NotTriedYet();
  }
  const auto keep_damaged = [](const auto& files, absl::string_view kind, auto& entries,
                               Registry::Down& down) {
    for (const auto& [name, why] : files) {
      log::Error(why.message());
      if (!CheckName(kind, name).ok()) continue;
      entries[name] = {Origin::kDamaged};
      down[name] = absl::DataLossError(
          absl::StrCat(why.message(), "; remove the ", kind, " and add it again"));
    }
  };
  keep_damaged(saved.damaged_interfaces, "interface", interfaces_, registry_.down_interfaces());
  keep_damaged(saved.damaged_flows, "flow", flows_, registry_.down_flows());
  Reload(declared);
  return absl::OkStatus();
}

void Keeper::Reload(const Declared& declared) {
  std::set<std::string> gone;
  for (const auto& [name, entry] : flows_) {
    if (entry.origin == Origin::kDeclared) gone.insert(name);
  }
  for (const v1::FlowSpec& spec : declared.flows) gone.erase(spec.name());
  for (const std::string& name : gone) ForgetFlow(name);
  DeclareInterfaces(declared.interfaces);
  for (const v1::FlowSpec& spec : declared.flows) DeclareFlow(spec);
  BringUp(kFirstRetry);
}

void Keeper::DeclareInterfaces(const std::vector<v1::InterfaceSpec>& interfaces) {
  std::set<std::string> outdated;
  for (const auto& [name, entry] : interfaces_) {
    if (entry.origin == Origin::kDeclared) outdated.insert(name);
  }
  for (const v1::InterfaceSpec& spec : interfaces) {
    const auto old = interfaces_.find(spec.name());
    if (old == interfaces_.end()) continue;
    if (old->second.origin == Origin::kDeclared && Same(old->second.intent, spec)) {
      outdated.erase(spec.name());
    } else {
      outdated.insert(spec.name());
    }
  }
  for (const std::string& name : outdated) {
    if (interfaces_.at(name).origin == Origin::kSaved) {
      log::Warn("interface ", name, " of the configuration file replaces the saved one");
      store_.EraseInterface(name).IgnoreError();
    }
    for (const std::string& flow : FlowsOn(name)) registry_.Suspend(flow, NotTriedYet());
    ForgetInterface(name);
  }
  for (const v1::InterfaceSpec& spec : interfaces) {
    if (interfaces_.try_emplace(spec.name(), Origin::kDeclared, spec).second)
      registry_.down_interfaces()[spec.name()] = NotTriedYet();
  }
}

void Keeper::DeclareFlow(const v1::FlowSpec& spec) {
  const std::string& name = spec.name();
  FlowEntry entry = {.origin = Origin::kDeclared};
  entry.intent.set_id(DeclaredId(name));
  if (const auto old = flows_.find(name); old != flows_.end()) {
    if (old->second.origin == Origin::kDeclared) {
      if (ChangeRulesInPlace(old->second, spec)) return;
      registry_.Suspend(name, NotTriedYet());  // Its readers get a RESET.
    } else {
      log::Warn("flow ", name,
                " of the configuration file replaces the one that was added by hand");
      store_.EraseFlow(name).IgnoreError();
      ForgetFlow(name);
    }
  }
  *entry.intent.mutable_spec() = spec;
  uint32_t id = 0;
  for (v1::Rule& rule : *entry.intent.mutable_spec()->mutable_rules()) rule.set_id(++id);
  entry.intent.set_last_rule_id(id);
  flows_[name] = std::move(entry);
  registry_.down_flows()[name] = NotTriedYet();
}

// False if the flow is down or differs in more than its rules, or if the card refuses a new one.
bool Keeper::ChangeRulesInPlace(FlowEntry& entry, const v1::FlowSpec& spec) {
  v1::FlowSpec& old = *entry.intent.mutable_spec();
  const auto had = ParseRules(old.rules());
  const auto wanted = ParseRules(spec.rules());
  if (!had.ok() || !wanted.ok() || !registry_.FindFlow(spec.name()).ok() ||
      !Same(WithoutRules(old), WithoutRules(spec)))
    return false;

  std::multimap<std::string, const v1::Rule*> unclaimed;
  for (int i = 0; i < old.rules_size(); ++i) unclaimed.emplace(Canonical((*had)[i]), &old.rules(i));
  RuleProtos rules;
  v1::AddRulesRequest add;
  add.set_flow(spec.name());
  for (const Rule& rule : *wanted) {
    if (const auto kept = unclaimed.extract(Canonical(rule))) {
      *rules.Add() = *kept.mapped();
    } else {
      *add.add_rules() = ToProto(rule);
    }
  }
  if (!add.rules().empty()) {
    const absl::StatusOr<v1::AddRulesResponse> added = registry_.AddRules(add);
    if (!added.ok()) return false;
    rules.MergeFrom(added->rules());
    entry.intent.set_last_rule_id(added->rules().rbegin()->id());
  }
  v1::RemoveRulesRequest remove;
  remove.set_flow(spec.name());
  for (const auto& [text, rule] : unclaimed) remove.add_ids(rule->id());
  if (!unclaimed.empty()) registry_.RemoveRules(remove).IgnoreError();
  *old.mutable_rules() = std::move(rules);
  return true;
}

absl::Status Keeper::BringUpFlow(const FlowEntry& entry) {
  NICD_ASSIGN_OR_RETURN(const v1::Flow flow, registry_.RestoreFlow(entry.intent));
  interfaces_.try_emplace(flow.spec().interface(), Origin::kTransient, v1::InterfaceSpec());
  return absl::OkStatus();
}

void Keeper::BringUp(Nanos next_delay) {
  Registry::Down& down_interfaces = registry_.down_interfaces();
  Registry::Down& down_flows = registry_.down_flows();
  // What the file declares goes first, and so wins where two overlap.
  constexpr std::array kOrder = {Origin::kDeclared, Origin::kSaved, Origin::kTransient};
  for (const Origin origin : kOrder) {
    for (const auto& [name, entry] : interfaces_) {
      if (entry.origin != origin || !down_interfaces.contains(name)) continue;
      v1::AddInterfaceRequest request;
      *request.mutable_spec() = entry.intent;
      Retry(down_interfaces, "interface", name,
            [&] { return registry_.AddInterface(request).status(); });
    }
  }
  for (const Origin origin : kOrder) {
    for (const auto& named : flows_) {
      if (named.second.origin != origin || !down_flows.contains(named.first)) continue;
      Retry(down_flows, "flow", named.first, [&] { return BringUpFlow(named.second); });
    }
  }
  if (down_interfaces.empty() && down_flows.empty()) return;
  retry_ = loop_.After(next_delay,
                       [this, next_delay] { BringUp(std::min(2 * next_delay, kLastRetry)); });
}

}  // namespace nicd
