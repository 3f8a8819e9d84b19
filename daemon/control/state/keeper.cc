// Keeper's side of the control API. An addition is made, then saved, and undone if that fails; a
// removal is saved first, since it cannot be undone.
#include "daemon/control/state/keeper.h"

#include <algorithm>
#include <set>

namespace nicd {
namespace {

absl::Status OwnedByFile(absl::string_view kind, const std::string& name) {
  return Refused(kind, " ", name,
                 " comes from nicd's configuration file; edit that, and send nicd SIGHUP");
}

bool IsCapture(const v1::InterfaceSpec& spec) { return spec.device().starts_with("pcap:"); }

template <typename Description>
void ShowDown(const std::string& name, const absl::Status& why, Description& description) {
  description.set_name(name);
  description.set_state("down");
  description.set_state_reason(Message(why));
}

template <typename Rows>
void SortByName(Rows& rows) {
  std::sort(rows.pointer_begin(), rows.pointer_end(),
            [](const auto* a, const auto* b) { return a->name() < b->name(); });
}

}  // namespace

absl::Status Keeper::Record(const v1::Interface& interface) {
  v1::InterfaceSpec intent = interface.spec();
  // A card can come up under another name; its place on the bus is what was meant.
  if (interface.driver() == "mlx5" && !interface.pci_address().empty())
    intent.set_device(interface.pci_address());
  if (!IsCapture(intent)) NICD_RETURN_IF_ERROR(store_.Save(intent));
  interfaces_[interface.name()] = {IsCapture(intent) ? Origin::kTransient : Origin::kSaved, intent};
  return absl::OkStatus();
}

absl::Status Keeper::Save(const FlowEntry& entry, const v1::SavedFlow& intent) const {
  return entry.origin == Origin::kSaved ? store_.Save(intent) : absl::OkStatus();
}

std::vector<std::string> Keeper::FlowsOn(const std::string& interface) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : flows_) {
    const absl::StatusOr<Flow*> flow = registry_.FindFlow(name);
    if ((flow.ok() ? (*flow)->interface() : entry.intent.spec().interface()) == interface)
      names.push_back(name);
  }
  return names;
}

void Keeper::ForgetFlow(const std::string& name) {
  v1::RemoveFlowRequest request;
  request.set_name(name);
  if (registry_.down_flows().erase(name) == 0) registry_.RemoveFlow(request).IgnoreError();
  flows_.erase(request.name());
}

void Keeper::ForgetInterface(const std::string& name) {
  v1::RemoveInterfaceRequest request;
  request.set_name(name);
  if (registry_.down_interfaces().erase(name) == 0)
    registry_.RemoveInterface(request).IgnoreError();
  interfaces_.erase(request.name());
}

absl::StatusOr<v1::Interface> Keeper::AddInterface(const v1::AddInterfaceRequest& request) {
  NICD_ASSIGN_OR_RETURN(const v1::Interface interface, registry_.AddInterface(request));
  if (absl::Status saved = Record(interface); !saved.ok()) {
    ForgetInterface(interface.name());
    return saved;
  }
  BringUp(kSecond);  // Flows may have been waiting for it.
  return interface;
}

absl::StatusOr<v1::RemoveInterfaceResponse> Keeper::RemoveInterface(
    const v1::RemoveInterfaceRequest& request) {
  const std::string& name = request.name();
  const auto entry = interfaces_.find(name);
  if (entry == interfaces_.end()) return registry_.RemoveInterface(request);
  if (entry->second.origin == Origin::kDeclared) return OwnedByFile("interface", name);
  const std::vector<std::string> flows = FlowsOn(name);
  if (!flows.empty() && !request.force())
    return Registry::StillInUse(name, flows.front(), flows.size());
  for (const std::string& flow : flows) {
    if (flows_.at(flow).origin == Origin::kDeclared) return OwnedByFile("its flow", flow);
  }
  for (const std::string& flow : flows) {
    NICD_RETURN_IF_ERROR(store_.EraseFlow(flow));
    ForgetFlow(flow);
  }
  NICD_RETURN_IF_ERROR(store_.EraseInterface(name));
  ForgetInterface(name);
  return v1::RemoveInterfaceResponse();
}

absl::StatusOr<v1::ListInterfacesResponse> Keeper::ListInterfaces(
    const v1::ListInterfacesRequest& request) {
  NICD_ASSIGN_OR_RETURN(v1::ListInterfacesResponse response, registry_.ListInterfaces(request));
  for (const auto& [name, why] : registry_.down_interfaces()) {
    v1::Interface& interface = *response.add_interfaces();
    ShowDown(name, why, interface);
    *interface.mutable_spec() = interfaces_.at(name).intent;
    interface.set_flows(FlowsOn(name).size());
  }
  SortByName(*response.mutable_interfaces());
  return response;
}

absl::StatusOr<v1::Flow> Keeper::AddFlow(const v1::AddFlowRequest& request) {
  NICD_ASSIGN_OR_RETURN(const v1::Flow flow, registry_.AddFlow(request));
  const std::string& interface = flow.spec().interface();
  const bool implied = !interfaces_.contains(interface);
  // One that a declared flow implied must now last as long as this flow does.
  const bool unsaved = implied || (interfaces_.at(interface).origin == Origin::kTransient &&
                                   !IsCapture(interfaces_.at(interface).intent));
  absl::Status saved =
      unsaved ? Record((*registry_.FindInterface(interface))->Describe()) : absl::OkStatus();

  FlowEntry entry = {.origin = saved.ok() && IsCapture(interfaces_.at(interface).intent)
                                   ? Origin::kTransient
                                   : Origin::kSaved};
  v1::FlowSpec& spec = *entry.intent.mutable_spec() = request.spec();
  spec.set_name(flow.name());
  spec.set_interface(interface);
  *spec.mutable_rules() = flow.spec().rules();
  spec.set_hash_addresses(flow.spec().hash_addresses());
  entry.intent.set_id((*registry_.FindFlow(flow.name()))->id());
  entry.intent.set_last_rule_id(spec.rules_size());
  if (saved.ok()) saved = Save(entry, entry.intent);
  if (!saved.ok()) {
    ForgetFlow(flow.name());
    if (implied) {
      store_.EraseInterface(interface).IgnoreError();
      ForgetInterface(interface);
    }
    return saved;
  }
  flows_[flow.name()] = std::move(entry);
  return flow;
}

absl::StatusOr<v1::RemoveFlowResponse> Keeper::RemoveFlow(const v1::RemoveFlowRequest& request) {
  const auto entry = flows_.find(request.name());
  if (entry == flows_.end()) return registry_.RemoveFlow(request);
  if (entry->second.origin == Origin::kDeclared) return OwnedByFile("flow", request.name());
  NICD_RETURN_IF_ERROR(store_.EraseFlow(request.name()));
  ForgetFlow(request.name());
  return v1::RemoveFlowResponse();
}

absl::StatusOr<v1::ListFlowsResponse> Keeper::ListFlows(const v1::ListFlowsRequest& request) {
  v1::ListFlowsResponse response;
  if (!registry_.down_flows().contains(request.name())) {
    NICD_ASSIGN_OR_RETURN(response, registry_.ListFlows(request));
  }
  for (const auto& [name, why] : registry_.down_flows()) {
    if (!request.name().empty() && request.name() != name) continue;
    const v1::SavedFlow& intent = flows_.at(name).intent;
    v1::Flow& flow = *response.add_flows();
    ShowDown(name, why, flow);
    *flow.mutable_spec() = intent.spec();
    flow.set_id(absl::StrCat(absl::Hex(intent.id(), absl::kZeroPad16)));
  }
  SortByName(*response.mutable_flows());
  return response;
}

absl::StatusOr<Keeper::FlowEntry*> Keeper::ChangeableFlow(const std::string& name) {
  NICD_RETURN_IF_ERROR(registry_.FindFlow(name).status());
  FlowEntry& entry = flows_.at(name);
  if (entry.origin == Origin::kDeclared) return OwnedByFile("flow", name);
  return &entry;
}

absl::StatusOr<v1::AddRulesResponse> Keeper::AddRules(const v1::AddRulesRequest& request) {
  NICD_ASSIGN_OR_RETURN(FlowEntry * entry, ChangeableFlow(request.flow()));
  NICD_ASSIGN_OR_RETURN(const v1::AddRulesResponse response, registry_.AddRules(request));
  v1::FlowSpec& spec = *entry->intent.mutable_spec();
  const int before = spec.rules_size();
  v1::RemoveRulesRequest undo;
  undo.set_flow(request.flow());
  for (const v1::Rule& rule : response.rules()) {
    *spec.add_rules() = rule;
    undo.add_ids(rule.id());
    entry->intent.set_last_rule_id(rule.id());
    if (rule.protocol().empty()) spec.set_hash_addresses(true);
  }
  if (absl::Status saved = Save(*entry, entry->intent); !saved.ok()) {
    spec.mutable_rules()->DeleteSubrange(before, spec.rules_size() - before);
    registry_.RemoveRules(undo).IgnoreError();
    return saved;
  }
  return response;
}

absl::StatusOr<v1::RemoveRulesResponse> Keeper::RemoveRules(const v1::RemoveRulesRequest& request) {
  NICD_ASSIGN_OR_RETURN(FlowEntry * entry, ChangeableFlow(request.flow()));
  const std::set<uint32_t> ids(request.ids().begin(), request.ids().end());
  v1::SavedFlow intent = entry->intent;
  auto& rules = *intent.mutable_spec()->mutable_rules();
  rules.erase(std::remove_if(rules.begin(), rules.end(),
                             [&](const v1::Rule& rule) { return ids.contains(rule.id()); }),
              rules.end());
  // Otherwise an id is unknown, and the registry says so.
  if (rules.size() + ids.size() == static_cast<size_t>(entry->intent.spec().rules_size())) {
    NICD_RETURN_IF_ERROR(Save(*entry, intent));
    entry->intent = std::move(intent);
  }
  return registry_.RemoveRules(request);
}

}  // namespace nicd
