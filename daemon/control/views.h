// The calls that only read. Each copies the little that it needs on the control thread, and does
// the rest on its caller's, so none waits for a change that is under way.
#pragma once

#include "daemon/control/table/table.h"

namespace nicd {

class Views {
 public:
  Views(const Threads& threads, const Table& table) : threads_(threads), table_(table) {}

  absl::StatusOr<v1::ListInterfacesResponse> ListInterfaces(const std::string& only = "") const;
  absl::StatusOr<v1::ListFlowsResponse> ListFlows(const std::string& only = "",
                                                  bool with_rules = true) const;
  absl::StatusOr<v1::Stats> Stats(const std::string& only_flow = "") const;

 private:
  absl::Status OnControlThread(absl::FunctionRef<absl::Status()> work) const;
  // Every flow, if `only` is empty.
  absl::Status ForEachFlow(const std::string& only,
                           absl::FunctionRef<void(const FlowEntry&)> visit) const;

  const Threads& threads_;
  const Table& table_;
};

}  // namespace nicd
