// All interfaces and flows, and the control API's calls on them. It belongs to the control thread.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/control/flow.h"
#include "daemon/control/interface.h"
#include "proto/nicd.pb.h"

namespace nicd {

class Registry {
 public:
  explicit Registry(const Host& host) : host_(host) {}

  absl::StatusOr<v1::Interface> AddInterface(const v1::AddInterfaceRequest& request);
  absl::StatusOr<v1::RemoveInterfaceResponse> RemoveInterface(
      const v1::RemoveInterfaceRequest& request);
  absl::StatusOr<v1::ListInterfacesResponse> ListInterfaces(
      const v1::ListInterfacesRequest& request);
  absl::StatusOr<v1::Flow> AddFlow(const v1::AddFlowRequest& request);
  absl::StatusOr<v1::RemoveFlowResponse> RemoveFlow(const v1::RemoveFlowRequest& request);
  absl::StatusOr<v1::ListFlowsResponse> ListFlows(const v1::ListFlowsRequest& request);
  absl::StatusOr<v1::AddRulesResponse> AddRules(const v1::AddRulesRequest& request);
  absl::StatusOr<v1::RemoveRulesResponse> RemoveRules(const v1::RemoveRulesRequest& request);
  absl::StatusOr<v1::Stats> GetStats(const v1::GetStatsRequest& request);

  // Stops every flow and lets its readers go without END, so that they wait for the next daemon.
  void Shutdown() {
    flows_.clear();
    interfaces_.clear();
  }

  // As AddFlow, but with the ids that the flow had.
  absl::StatusOr<v1::Flow> RestoreFlow(const v1::SavedFlow& saved);
  // Moves a flow among those that are down. Its readers wait for its return.
  void Suspend(const std::string& flow, absl::Status why);

  // Names that are taken though nothing runs under them, with the reason. Finding one is
  // Unavailable.
  using Down = std::map<std::string, absl::Status>;
  Down& down_flows() { return down_flows_; }
  Down& down_interfaces() { return down_interfaces_; }

  static absl::Status StillInUse(const std::string& interface, const std::string& flow,
                                 size_t flows);

  absl::StatusOr<Flow*> FindFlow(const std::string& name) const;
  absl::StatusOr<Interface*> FindInterface(const std::string& name) const;

 private:
  absl::StatusOr<std::unique_ptr<Interface>> OpenInterface(const v1::InterfaceSpec& spec) const;
  absl::StatusOr<v1::Flow> AddFlowOn(Interface& interface, v1::FlowSpec spec,
                                     std::vector<Rule> rules, const v1::SavedFlow* saved);
  absl::StatusOr<v1::Flow> MakeFlow(v1::FlowSpec spec, const v1::SavedFlow* saved);
  bool IsTaken(const std::string& flow) const {
    return flows_.contains(flow) || down_flows_.contains(flow);
  }
  std::vector<Flow*> FlowsOn(const std::string& interface) const;
  absl::StatusOr<std::vector<Flow*>> FlowsNamed(const std::string& name_or_empty) const;

  // Owners may not overlap each other, nor mirrors of one rank.
  absl::Status CheckOverlap(const std::string& interface, std::optional<uint32_t> mirror_rank,
                            std::span<const Rule> rules, const Flow* self) const;
  absl::StatusOr<uint32_t> ChooseMirrorRank(const std::string& interface,
                                            std::span<const Rule> rules) const;
  void Remove(Flow& flow);

  const Host host_;
  Down down_flows_;
  Down down_interfaces_;
  std::map<std::string, std::unique_ptr<Interface>> interfaces_;
  std::map<std::string, std::unique_ptr<Flow>> flows_;  // Destroyed before their interfaces.
};

}  // namespace nicd
