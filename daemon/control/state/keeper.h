// Makes the registry's changes last. It holds the intent behind every interface and flow, saves it
// before a call returns, and keeps trying whatever is down.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/control/registry.h"
#include "daemon/control/state/store.h"

namespace nicd {

// The interfaces and flows of a configuration file, each with a name of its own.
struct Declared {
  std::vector<v1::InterfaceSpec> interfaces;
  std::vector<v1::FlowSpec> flows;
};

class Keeper {
 public:
  Keeper(EventLoop& loop, Registry& registry, StateStore store)
      : loop_(loop), registry_(registry), store_(std::move(store)) {}

  // Brings up what is declared and what was saved. Fails only for state from a newer release.
  absl::Status Restore(const Declared& declared);

  // Touches only what differs from the last declaration.
  void Reload(const Declared& declared);

  // The control API. Calls that only read counters go straight to the registry.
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
  absl::StatusOr<v1::Stats> GetStats(const v1::GetStatsRequest& request) {
    return registry_.GetStats(request);
  }

 private:
  enum class Origin {
    kSaved,
    kDeclared,
    kTransient,  // A capture file or a flow on one; an interface that a declared flow implied.
    kDamaged,    // Its file cannot be read, so it stays down until it is removed.
  };
  template <typename Intent>
  struct Entry {
    Origin origin;
    Intent intent;
  };
  using FlowEntry = Entry<v1::SavedFlow>;

  absl::Status Record(const v1::Interface& interface);
  absl::StatusOr<FlowEntry*> ChangeableFlow(const std::string& name);
  absl::Status Save(const FlowEntry& entry, const v1::SavedFlow& intent) const;
  std::vector<std::string> FlowsOn(const std::string& interface) const;
  void ForgetFlow(const std::string& name);
  void ForgetInterface(const std::string& name);

  void DeclareInterfaces(const std::vector<v1::InterfaceSpec>& interfaces);
  void DeclareFlow(const v1::FlowSpec& spec);
  bool ChangeRulesInPlace(FlowEntry& entry, const v1::FlowSpec& spec);
  void BringUp(Nanos next_delay);
  absl::Status BringUpFlow(const FlowEntry& entry);

  EventLoop& loop_;
  Registry& registry_;
  const StateStore store_;
  std::map<std::string, Entry<v1::InterfaceSpec>> interfaces_;
  std::map<std::string, FlowEntry> flows_;
  EventLoop::Handle retry_;
};

}  // namespace nicd
