// What each call of the control API wants of the table. These functions change nothing.
#pragma once

#include "daemon/control/table/table.h"

namespace nicd {

class Calls {
 public:
  Calls(const Table& table, const Machine& machine, Names& names)
      : table_(table), machine_(machine), names_(names) {}

  absl::StatusOr<Edit> EditFor(const v1::AddInterfaceRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::SetInterfaceRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::RemoveInterfaceRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::AddFlowRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::SetFlowRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::RemoveFlowRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::AddRulesRequest& request) const;
  absl::StatusOr<Edit> EditFor(const v1::RemoveRulesRequest& request) const;

 private:
  absl::StatusOr<std::string> ChooseInterface(Edit& edit) const;
  absl::Status PutOn(const std::string& interface, WantedFlow& flow, Edit& edit) const;
  absl::StatusOr<const FlowEntry*> ChangeableFlow(const std::string& name, bool must_be_up) const;

  const Table& table_;
  const Machine& machine_;
  Names& names_;
};

}  // namespace nicd
