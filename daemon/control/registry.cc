#include "daemon/control/registry.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_join.h"
#include "daemon/util/log.h"
#include "daemon/util/text.h"

namespace nicd {

absl::StatusOr<Flow*> Registry::FindFlow(const std::string& name) const {
  if (const auto found = flows_.find(name); found != flows_.end()) return found->second.get();
  if (const auto down = down_flows_.find(name); down != down_flows_.end()) {
    return absl::UnavailableError(
        absl::StrCat("flow ", name, " is down: ", down->second.message()));
  }
  return absl::NotFoundError(
      absl::StrCat("unknown flow ", Quoted(name), "; nicctl list-flows shows the flows"));
}

absl::StatusOr<Interface*> Registry::FindInterface(const std::string& name) const {
  if (const auto found = interfaces_.find(name); found != interfaces_.end())
    return found->second.get();
  if (const auto down = down_interfaces_.find(name); down != down_interfaces_.end()) {
    return absl::UnavailableError(
        absl::StrCat("interface ", name, " is down: ", down->second.message()));
  }
  return absl::NotFoundError(
      absl::StrCat("unknown interface ", Quoted(name),
                   "; nicctl list-interfaces shows them, and add-interface adds one"));
}

std::vector<Flow*> Registry::FlowsOn(const std::string& interface) const {
  std::vector<Flow*> flows;
  for (const auto& [name, flow] : flows_) {
    if (flow->interface() == interface) flows.push_back(flow.get());
  }
  return flows;
}

absl::StatusOr<std::vector<Flow*>> Registry::FlowsNamed(const std::string& name_or_empty) const {
  if (!name_or_empty.empty()) {
    NICD_ASSIGN_OR_RETURN(Flow * flow, FindFlow(name_or_empty));
    return std::vector{flow};
  }
  std::vector<Flow*> flows;
  flows.reserve(flows_.size());
  for (const auto& [name, flow] : flows_) flows.push_back(flow.get());
  return flows;
}

absl::StatusOr<std::unique_ptr<Interface>> Registry::OpenInterface(
    const v1::InterfaceSpec& spec) const {
  if (interfaces_.size() >= kMaxInterfaces) {
    return Exhausted("nicd has its limit of ", kMaxInterfaces, " interfaces; remove one first");
  }
  NICD_ASSIGN_OR_RETURN(auto interface, Interface::Open(host_, spec));
  const std::string identity = interface->driver().Describe().identity;
  for (const auto& [name, other] : interfaces_) {
    if (!identity.empty() && other->driver().Describe().identity == identity) {
      return absl::AlreadyExistsError(
          absl::StrCat(Quoted(spec.device()), " has already been added, as interface ", name));
    }
  }
  if (interfaces_.contains(interface->name()) || down_interfaces_.contains(interface->name())) {
    return absl::AlreadyExistsError(absl::StrCat("there is already an interface ",
                                                 interface->name(), "; choose another --name"));
  }
  return interface;
}

absl::StatusOr<v1::Interface> Registry::AddInterface(const v1::AddInterfaceRequest& request) {
  NICD_ASSIGN_OR_RETURN(auto interface, OpenInterface(request.spec()));
  const v1::Interface description = interface->Describe();
  interfaces_.emplace(description.name(), std::move(interface));
  log::Info("added interface ", description.name(), " (", description.driver(), ", ",
            description.rx_mode(), ")");
  return description;
}

absl::Status Registry::StillInUse(const std::string& interface, const std::string& flow,
                                  size_t flows) {
  return Refused("interface ", interface, " still has flow ", flow,
                 flows > 1 ? absl::StrCat(" and ", flows - 1, " more") : "",
                 "; remove the flows first, or add --force");
}

absl::StatusOr<v1::RemoveInterfaceResponse> Registry::RemoveInterface(
    const v1::RemoveInterfaceRequest& request) {
  NICD_RETURN_IF_ERROR(FindInterface(request.name()).status());
  const std::vector<Flow*> flows = FlowsOn(request.name());
  if (!flows.empty() && !request.force())
    return StillInUse(request.name(), flows.front()->name(), flows.size());
  for (Flow* flow : flows) Remove(*flow);
  interfaces_.erase(request.name());
  log::Info("removed interface ", request.name());
  return v1::RemoveInterfaceResponse();
}

absl::StatusOr<v1::ListInterfacesResponse> Registry::ListInterfaces(
    const v1::ListInterfacesRequest& /*request*/) {
  v1::ListInterfacesResponse response;
  for (const auto& [name, interface] : interfaces_) {
    (*response.add_interfaces() = interface->Describe()).set_flows(FlowsOn(name).size());
  }
  return response;
}

absl::Status Registry::CheckOverlap(const std::string& interface,
                                    std::optional<uint32_t> mirror_rank,
                                    std::span<const Rule> rules, const Flow* self) const {
  for (const Flow* other : FlowsOn(interface)) {
    if (other == self || other->mirror_rank() != mirror_rank) continue;
    if (const Rule* rule = other->FindOverlap(rules)) {
      return absl::AlreadyExistsError(absl::StrCat(
          "this would overlap flow ", other->name(), " (its rule ", rule->id, ": ",
          ToString(rule->match), "); ",
          mirror_rank ? "that mirror has the same priority, so put this rule in a new mirror"
                      : "to share its packets, attach another reader to that flow, or add a "
                        "--mirror flow"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Registry::ChooseMirrorRank(const std::string& interface,
                                                    std::span<const Rule> rules) const {
  // The emptiest rank leaves the most room for rules that are added later.
  std::array<uint32_t, kMirrorRanks> flows = {};
  for (const Flow* flow : FlowsOn(interface)) {
    if (const std::optional<uint32_t> rank = flow->mirror_rank()) ++flows[*rank];
  }
  std::array<uint32_t, kMirrorRanks> ranks = {};
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](uint32_t rank) { return flows[rank]; });
  for (const uint32_t rank : ranks) {
    if (CheckOverlap(interface, rank, rules, nullptr).ok()) return rank;
  }
  return Exhausted(
      kMirrorRanks,
      " mirrors already overlap this one, which is the limit; attach to one of them instead");
}

absl::StatusOr<v1::Flow> Registry::AddFlow(const v1::AddFlowRequest& request) {
  return MakeFlow(request.spec(), nullptr);
}

absl::StatusOr<v1::Flow> Registry::RestoreFlow(const v1::SavedFlow& saved) {
  return MakeFlow(saved.spec(), &saved);
}

void Registry::Suspend(const std::string& flow, absl::Status why) {
  flows_.erase(flow);
  down_flows_[flow] = std::move(why);
}

absl::StatusOr<v1::Flow> Registry::MakeFlow(v1::FlowSpec spec, const v1::SavedFlow* saved) {
  if (!spec.name().empty()) NICD_RETURN_IF_ERROR(CheckName("flow", spec.name()));
  std::vector<Rule> rules;
  if (saved == nullptr || !spec.rules().empty()) {  // A flow's rules can all have been removed.
    NICD_ASSIGN_OR_RETURN(rules, ParseRules(spec.rules()));
  }
  NICD_RETURN_IF_ERROR(CompleteSpec(spec));
  if (IsTaken(spec.name())) {
    return absl::AlreadyExistsError(absl::StrCat("there is already a flow ", spec.name(),
                                                 "; choose another --name, or use add-rule"));
  }
  if (flows_.size() + down_flows_.size() >= kMaxFlows) {
    return Exhausted("nicd has its limit of ", kMaxFlows,
                     " flows; remove one, or add rules to one");
  }

  if (!spec.interface().empty()) {
    NICD_ASSIGN_OR_RETURN(Interface * interface, FindInterface(spec.interface()));
    return AddFlowOn(*interface, std::move(spec), std::move(rules), saved);
  }
  if (interfaces_.size() > 1) {
    const auto name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    return Invalid("there are several interfaces (", absl::StrJoin(interfaces_, ", ", name),
                   "); choose one with --interface");
  }
  const bool implied = interfaces_.empty();
  if (implied && !down_interfaces_.empty())
    return FindInterface(down_interfaces_.begin()->first).status();
  if (implied) {
    v1::AddInterfaceRequest add;
    NICD_ASSIGN_OR_RETURN(*add.mutable_spec(), Interface::TheOnlyPort());
    NICD_RETURN_IF_ERROR(AddInterface(add).status());
  }
  absl::StatusOr<v1::Flow> flow =
      AddFlowOn(*interfaces_.begin()->second, std::move(spec), std::move(rules), saved);
  if (!flow.ok() && implied) interfaces_.clear();
  return flow;
}

absl::StatusOr<v1::Flow> Registry::AddFlowOn(Interface& interface, v1::FlowSpec spec,
                                             std::vector<Rule> rules, const v1::SavedFlow* saved) {
  spec.set_interface(interface.name());
  std::optional<uint32_t> mirror_rank;
  if (spec.mirror()) {
    NICD_ASSIGN_OR_RETURN(mirror_rank, ChooseMirrorRank(interface.name(), rules));
  } else {
    NICD_RETURN_IF_ERROR(CheckOverlap(interface.name(), std::nullopt, rules, nullptr));
  }
  if (spec.name().empty()) {
    const std::string stem = SuggestName(rules.front().match);
    spec.set_name(stem);
    for (uint32_t n = 2; IsTaken(spec.name()); ++n) spec.set_name(absl::StrCat(stem, ".", n));
  }
  NICD_ASSIGN_OR_RETURN(auto flow, Flow::Create(interface.driver(), std::move(spec),
                                                std::move(rules), mirror_rank, saved));
  const v1::Flow description = flow->Describe();
  flows_.emplace(description.name(), std::move(flow));
  log::Info("added flow ", description.name(), " on ", interface.name());
  for (const std::string& note : description.notes())
    log::Warn("flow ", description.name(), ": ", note);
  return description;
}

void Registry::Remove(Flow& flow) {
  const std::string name = flow.name();
  flow.Close(shm::EndReason::kFlowRemoved);
  flows_.erase(name);
  log::Info("removed flow ", name);
}

absl::StatusOr<v1::RemoveFlowResponse> Registry::RemoveFlow(const v1::RemoveFlowRequest& request) {
  NICD_ASSIGN_OR_RETURN(Flow * flow, FindFlow(request.name()));
  Remove(*flow);
  return v1::RemoveFlowResponse();
}

absl::StatusOr<v1::ListFlowsResponse> Registry::ListFlows(const v1::ListFlowsRequest& request) {
  NICD_ASSIGN_OR_RETURN(const std::vector<Flow*> flows, FlowsNamed(request.name()));
  v1::ListFlowsResponse response;
  for (const Flow* flow : flows) *response.add_flows() = flow->Describe();
  return response;
}

absl::StatusOr<v1::AddRulesResponse> Registry::AddRules(const v1::AddRulesRequest& request) {
  NICD_ASSIGN_OR_RETURN(Flow * flow, FindFlow(request.flow()));
  NICD_ASSIGN_OR_RETURN(std::vector<Rule> rules, ParseRules(request.rules()));
  NICD_RETURN_IF_ERROR(CheckOverlap(flow->interface(), flow->mirror_rank(), rules, flow));
  NICD_RETURN_IF_ERROR(flow->AddRules(rules));
  v1::AddRulesResponse response;
  for (const Rule& rule : rules) *response.add_rules() = ToProto(rule);
  log::Info("flow ", flow->name(), ": added ", rules.size(), " rule(s)");
  return response;
}

absl::StatusOr<v1::RemoveRulesResponse> Registry::RemoveRules(
    const v1::RemoveRulesRequest& request) {
  NICD_ASSIGN_OR_RETURN(Flow * flow, FindFlow(request.flow()));
  NICD_RETURN_IF_ERROR(
      flow->RemoveRules({request.ids().data(), static_cast<size_t>(request.ids_size())}));
  log::Info("flow ", flow->name(), ": removed ", request.ids_size(), " rule(s)");
  return v1::RemoveRulesResponse();
}

absl::StatusOr<v1::Stats> Registry::GetStats(const v1::GetStatsRequest& request) {
  NICD_ASSIGN_OR_RETURN(const std::vector<Flow*> flows, FlowsNamed(request.flow()));
  v1::Stats stats;
  stats.set_monotonic_ns(Now());
  for (const auto& [name, interface] : interfaces_) {
    if (request.flow().empty() || flows.front()->interface() == name)
      *stats.add_interfaces() = interface->Stats();
  }
  for (Flow* flow : flows) *stats.add_flows() = flow->Stats();
  for (const auto& poller : host_.pollers.all()) {
    PollerCounters counters;
    poller->Run([&] { counters = poller->counters(); });
    v1::PollerStats& row = *stats.add_pollers();
    row.set_poller(poller->id());
    if (const std::optional<uint32_t> core = poller->core()) row.set_core(*core);
    row.set_spins(poller->core().has_value());
    row.set_queues(poller->queues());
    row.set_busy_ns(counters.busy_ns);
    row.set_sleeps(counters.sleeps);
  }
  return stats;
}

}  // namespace nicd
