#include "daemon/control/table/calls.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/settings.h"

namespace nicd {
namespace {

absl::Status OwnedByFile(absl::string_view kind, const std::string& name) {
  return Refused(kind, " ", name,
                 " comes from nicd's configuration file; edit that, and run nicctl reload");
}

std::shared_ptr<WantedInterface> WantedOf(const Device& device) {
  return std::make_shared<WantedInterface>(
      WantedInterface{.origin = IsCapture(device.spec) ? Origin::kTransient : Origin::kSaved,
                      .spec = device.StableSpec(),
                      .typed_device = device.spec.device()});
}

// A user who has since been deleted can still be revoked by the name that is in the list.
absl::Status ChangeList(absl::string_view kind, const Grant::List& allow, const Grant::List& revoke,
                        absl::FunctionRef<absl::StatusOr<id_t>(const std::string&)> resolve,
                        Grant::List& list) {
  const auto same_as = [&](const std::string& name) {
    return [&, id = resolve(name)](const std::string& other) {
      return other == name || (id.ok() && resolve(other) == id);
    };
  };
  for (const std::string& name : revoke) {
    if (std::ranges::any_of(allow, same_as(name)))
      return Invalid(kind, " ", Quoted(name), " is both allowed and revoked; choose one");
    if (std::ranges::none_of(list, same_as(name))) {
      return absl::NotFoundError(
          absl::StrCat(kind, " ", Quoted(name), " is not in the list, which has ",
                       list.empty() ? "no " + std::string(kind) : Quoted(absl::StrJoin(list, ", ")),
                       "; root, nicd's own user and members of an allowed group need no entry"));
    }
  }
  for (const std::string& name : revoke)
    list.erase(std::remove_if(list.begin(), list.end(), same_as(name)), list.end());
  for (const std::string& name : allow) {
    if (std::ranges::none_of(list, same_as(name))) *list.Add() = name;
  }
  return absl::OkStatus();
}

absl::Status ChangeGrant(const v1::GrantChange& change, Names& names, Grant::List& users,
                         Grant::List& groups, std::optional<Grant>& grant) {
  if (change.ByteSizeLong() == 0) return absl::OkStatus();
  NICD_RETURN_IF_ERROR(CheckGrantSize(change.allow_users_size() + change.allow_groups_size()));
  NICD_RETURN_IF_ERROR(CheckGrantSize(change.revoke_users_size() + change.revoke_groups_size()));
  grant.reset();
  NICD_RETURN_IF_ERROR(ChangeList(
      "user", change.allow_users(), change.revoke_users(),
      [&](const std::string& name) { return names.User(name); }, users));
  return ChangeList(
      "group", change.allow_groups(), change.revoke_groups(),
      [&](const std::string& name) { return names.Group(name); }, groups);
}

// If a rule forces hashing by address alone, the spec records that, so that removing the rule does
// not move conversations between queues again.
absl::Status AppendRules(const RuleProtos& protos, WantedFlow& flow) {
  NICD_ASSIGN_OR_RETURN(std::vector<Rule> rules, ParseRules(protos));
  if (flow.rules.size() + rules.size() > kMaxRulesPerFlow) {
    return Exhausted("flow ", flow.name(), " has ", flow.rules.size(), " rules and can have ",
                     kMaxRulesPerFlow, "; remove some, or use ranges and prefixes");
  }
  if (flow.last_rule_id + rules.size() > kMaxRuleId) {
    return Exhausted("flow ", flow.name(), " has used its ", kMaxRuleId,
                     " rule ids; remove it and add it again");
  }
  for (Rule& rule : rules) rule.id = ++flow.last_rule_id;
  flow.rules.insert(flow.rules.end(), rules.begin(), rules.end());
  if (flow.HasLegacyHash() || flow.spec.queues() > 1)
    flow.spec.set_hash_addresses(!flow.hashing().ports);
  if (flow.spec.hash() == "auto" && flow.hashing().kind == Hashing::Kind::kSymmetric)
    flow.spec.set_hash("symmetric");
  return absl::OkStatus();
}

Edit OneFlow(const std::shared_ptr<WantedFlow>& flow) {
  return {.flows = {{.name = flow->name(), .wanted = flow}}};
}

}  // namespace

absl::StatusOr<Edit> Calls::EditFor(const v1::AddInterfaceRequest& request) const {
  NICD_ASSIGN_OR_RETURN(const Device device, machine_.locate(request.spec()));
  InterfaceEdit edit = {.name = device.spec.name(), .wanted = WantedOf(device)};
  for (const auto& [name, entry] : table_.interfaces) {
    if (device.identity.empty() || !entry.live || entry.live->device().identity != device.identity)
      continue;
    if (entry.wanted->origin != Origin::kImplied) return AlreadyAdded(device, name);
    edit.name = name;
    edit.why = "the file's flows had implied this device";
  }
  const auto taken = table_.interfaces.find(device.spec.name());
  if (taken != table_.interfaces.end() && taken->second.wanted->damage.ok() &&
      (edit.why.empty() || edit.name != taken->first)) {
    return absl::AlreadyExistsError(
        absl::StrCat("there is already an interface ", taken->first, "; choose another --name"));
  }
  return Edit{.interfaces = {edit}};
}

absl::StatusOr<Edit> Calls::EditFor(const v1::SetInterfaceRequest& request) const {
  NICD_ASSIGN_OR_RETURN(const InterfaceEntry* entry, table_.FindInterface(request.name()));
  if (entry->wanted->origin == Origin::kFile) return OwnedByFile("interface", request.name());
  NICD_RETURN_IF_ERROR(entry->wanted->damage);
  const auto wanted = std::make_shared<WantedInterface>(*entry->wanted);
  v1::InterfaceSpec& spec = wanted->spec;
  if (wanted->origin == Origin::kImplied) wanted->origin = Origin::kSaved;
  NICD_RETURN_IF_ERROR(ChangeGrant(request.senders(), names_, *spec.mutable_allow_send_users(),
                                   *spec.mutable_allow_send_groups(), wanted->grant));
  // The drivers have no other mode in common.
  if (request.has_driver() && request.driver() != spec.driver()) spec.set_rx_mode("auto");
  ApplyChanges(InterfaceSettings(), request, spec);
  const bool grant_alone = !request.has_driver() && !request.has_rx_mode();
  return Edit{
      .interfaces = {
          {.name = request.name(), .wanted = wanted, .may_stay_down = grant_alone && !entry->up}}};
}

absl::StatusOr<Edit> Calls::EditFor(const v1::RemoveInterfaceRequest& request) const {
  const std::string& name = request.name();
  NICD_ASSIGN_OR_RETURN(const InterfaceEntry* entry, table_.FindInterface(name));
  if (entry->wanted->origin == Origin::kFile) return OwnedByFile("interface", name);
  const std::vector<std::string> flows = table_.FlowsOn(name);
  if (!flows.empty() && !request.force()) {
    return Refused("interface ", name, " still has flow ", flows.front(),
                   flows.size() > 1 ? absl::StrCat(" and ", flows.size() - 1, " more") : "",
                   entry->wanted->damage.ok() ? "; remove the flows first, or add --force"
                                              : "; to keep them, just add the interface again");
  }
  Edit edit = {.interfaces = {{.name = name}}};
  for (const std::string& flow : flows) {
    if (table_.flows.at(flow).wanted->origin == Origin::kFile) return OwnedByFile("its flow", flow);
    edit.flows.push_back({.name = flow});
  }
  return edit;
}

absl::StatusOr<std::string> Calls::ChooseInterface(Edit& edit) const {
  std::vector<std::string> up;
  for (const auto& [name, entry] : table_.interfaces) {
    if (entry.up) up.push_back(name);
  }
  if (up.size() > 1) {
    return Invalid("there are several interfaces (", absl::StrJoin(up, ", "),
                   "); choose one with --interface");
  }
  if (!table_.interfaces.empty()) return up.empty() ? table_.interfaces.begin()->first : up.front();
  NICD_ASSIGN_OR_RETURN(const Device device, machine_.only_port());
  edit.interfaces.push_back({.name = device.spec.name(), .wanted = WantedOf(device)});
  return device.spec.name();
}

absl::Status Calls::PutOn(const std::string& interface, WantedFlow& flow, Edit& edit) const {
  flow.spec.set_interface(interface);
  flow.origin = Origin::kSaved;
  if (!edit.interfaces.empty()) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(const InterfaceEntry* entry, table_.FindInterface(interface));
  if (!entry->up) return IsDown("interface", interface, entry->trouble);
  if (IsCapture(entry->wanted->spec)) flow.origin = Origin::kTransient;
  if (entry->wanted->origin == Origin::kImplied) {  // It must now last as long as this flow does.
    const auto saved = std::make_shared<WantedInterface>(*entry->wanted);
    saved->origin = Origin::kSaved;
    edit.interfaces.push_back({.name = interface, .wanted = saved});
  }
  return absl::OkStatus();
}

absl::StatusOr<Edit> Calls::EditFor(const v1::AddFlowRequest& request) const {
  const auto flow = std::make_shared<WantedFlow>();
  v1::FlowSpec& spec = flow->spec = request.spec();
  RuleProtos rules;
  rules.Swap(spec.mutable_rules());
  TidyHash(spec);
  if (!spec.name().empty()) NICD_RETURN_IF_ERROR(CheckName("flow", spec.name()));
  NICD_RETURN_IF_ERROR(AppendRules(rules, *flow));
  NICD_RETURN_IF_ERROR(Blueprint::OptionsOf(*flow).status());
  if (table_.flows.contains(spec.name())) {
    return absl::AlreadyExistsError(absl::StrCat("there is already a flow ", spec.name(),
                                                 "; choose another --name, or use add-rule"));
  }
  if (table_.flows.size() >= kMaxFlows) return TooManyFlows();
  if (spec.name().empty()) {
    const std::string stem = SuggestName(flow->rules.front().match);
    spec.set_name(stem);
    for (uint32_t n = 2; table_.flows.contains(spec.name()); ++n)
      spec.set_name(absl::StrCat(stem, ".", n));
  }
  flow->id = machine_.new_id(spec.name());
  Edit edit = OneFlow(flow);
  std::string interface = spec.interface();
  if (interface.empty()) {
    NICD_ASSIGN_OR_RETURN(interface, ChooseInterface(edit));
  }
  NICD_RETURN_IF_ERROR(PutOn(interface, *flow, edit));
  return edit;
}

absl::StatusOr<const FlowEntry*> Calls::ChangeableFlow(const std::string& name,
                                                       bool must_be_up) const {
  NICD_ASSIGN_OR_RETURN(const FlowEntry* entry, table_.FindFlow(name));
  if (entry->wanted->origin == Origin::kFile) return OwnedByFile("flow", name);
  if (must_be_up && !entry->up) return IsDown("flow", name, entry->trouble);
  return entry;
}

absl::StatusOr<Edit> Calls::EditFor(const v1::SetFlowRequest& request) const {
  NICD_ASSIGN_OR_RETURN(const FlowEntry* entry, ChangeableFlow(request.name(), false));
  NICD_RETURN_IF_ERROR(entry->wanted->damage);
  const auto flow = std::make_shared<WantedFlow>(*entry->wanted);
  v1::FlowSpec& spec = flow->spec;
  NICD_RETURN_IF_ERROR(ChangeGrant(request.grant(), names_, *spec.mutable_allow_users(),
                                   *spec.mutable_allow_groups(), flow->grant));
  ApplyChanges(FlowSettings(), request, spec);
  NICD_RETURN_IF_ERROR(Blueprint::OptionsOf(*flow).status());
  Edit edit = OneFlow(flow);
  if (request.has_interface()) NICD_RETURN_IF_ERROR(PutOn(request.interface(), *flow, edit));
  edit.flows.front().may_stay_down = !entry->up && !request.has_interface();
  return edit;
}

absl::StatusOr<Edit> Calls::EditFor(const v1::RemoveFlowRequest& request) const {
  NICD_RETURN_IF_ERROR(ChangeableFlow(request.name(), false).status());
  return Edit{.flows = {{.name = request.name()}}};
}

absl::StatusOr<Edit> Calls::EditFor(const v1::AddRulesRequest& request) const {
  NICD_ASSIGN_OR_RETURN(const FlowEntry* entry, ChangeableFlow(request.flow(), true));
  const auto flow = std::make_shared<WantedFlow>(*entry->wanted);
  NICD_RETURN_IF_ERROR(AppendRules(request.rules(), *flow));
  return OneFlow(flow);
}

absl::StatusOr<Edit> Calls::EditFor(const v1::RemoveRulesRequest& request) const {
  NICD_ASSIGN_OR_RETURN(const FlowEntry* entry, ChangeableFlow(request.flow(), true));
  if (request.ids().empty()) return Invalid("no rule was named; nicctl list-flows shows their ids");
  for (const uint32_t id : request.ids()) {
    if (entry->wanted->FindRule(id) == nullptr) {
      return absl::NotFoundError(absl::StrCat("flow ", request.flow(), " has no rule ", id,
                                              "; nicctl list-flows shows its rules"));
    }
  }
  const std::set<uint32_t> ids(request.ids().begin(), request.ids().end());
  const auto flow = std::make_shared<WantedFlow>(*entry->wanted);
  std::erase_if(flow->rules, [&](const Rule& rule) { return ids.contains(rule.id); });
  return OneFlow(flow);
}

}  // namespace nicd
