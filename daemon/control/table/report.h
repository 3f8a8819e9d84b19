// The outcome of each entry in one Reconcile, for the caller and for the log.
#pragma once

#include <map>
#include <string>

#include "daemon/control/table/step.h"

namespace nicd {

class Report {
 public:
  explicit Report(bool dry_run) { plan_.set_dry_run(dry_run); }

  void Applied(const Batch& batch);
  void Failed(const InterfaceStep& step, const absl::Status& status);
  void Failed(const FlowStep& step, const absl::Status& status);

  v1::Plan Take() { return std::move(plan_); }

 private:
  template <typename Step>
  v1::Change& RowOf(const char* kind, const Step& step);
  template <typename Step>
  void Add(const char* kind, const Step& step, const std::string& where);
  template <typename Step>
  void AddFailure(const char* kind, const Step& step, const absl::Status& status);

  v1::Plan plan_;
  // A flow can have two steps: one to follow its interface, and one of its own.
  std::map<std::string, std::pair<v1::Change*, Action>> rows_;
};

}  // namespace nicd
