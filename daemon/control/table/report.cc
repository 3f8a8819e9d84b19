#include "daemon/control/table/report.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "daemon/util/log.h"

namespace nicd {

template <typename Step>
v1::Change& Report::RowOf(const char* kind, const Step& step) {
  auto& [row, action] = rows_[absl::StrCat(kind, " ", step.new_name())];
  if (row == nullptr) {
    row = plan_.add_changes();
    row->set_kind(kind);
    row->set_name(step.new_name());
  }
  action = std::max(action, step.action());
  row->set_action(Name(action));
  for (const std::string& detail : step.difference.details) row->add_details(detail);
  if (!step.why.empty()) row->add_details(step.why);
  return *row;
}

template <typename Step>
void Report::Add(const char* kind, const Step& step, const std::string& where) {
  v1::Change& row = RowOf(kind, step);
  if (row.clients().empty()) row.mutable_clients()->Add(step.clients.begin(), step.clients.end());
  if (plan_.dry_run() || step.action() == Action::kNone) return;
  constexpr std::array kVerbs = {"", "changed", "added", "rebuilt", "removed"};
  log::Info(kVerbs[static_cast<size_t>(step.action())], " ", kind, " ", step.new_name(), where,
            row.details().empty() ? "" : ": ", absl::StrJoin(row.details(), "; "));
}

void Report::Applied(const Batch& batch) {
  for (const InterfaceStep& step : batch.interfaces) {
    const InterfaceInfo info = step.live ? step.live->info() : InterfaceInfo();
    Add("interface", step,
        step.builds() ? absl::StrCat(" (", info.driver, ", ", info.rx_mode, ")") : "");
  }
  for (const FlowStep* step : batch.flows) {
    if (step->follows && step->action() == Action::kNone) continue;
    Add("flow", *step, step->builds() ? " on " + step->after->interface() : "");
    std::vector<std::string> notes;
    if (step->blueprint && !step->blueprint->options.spec.dmabuf())
      notes = step->live ? step->live->queue_set()->notes : step->blueprint->plan.notes;
    if (!step->warning.empty()) notes.push_back(step->warning);
    for (const std::string& note : notes) {
      if (!plan_.dry_run()) log::Warn("flow ", step->name, ": ", note);
      rows_.at("flow " + step->name).first->add_details(note);
    }
  }
}

template <typename Step>
void Report::AddFailure(const char* kind, const Step& step, const absl::Status& status) {
  // A saved entry that is still down is no failure of the file's.
  if (step.edited) {
    v1::Change& row = RowOf(kind, step);
    row.set_error(Message(status));
    if (step.action() == Action::kNone)
      row.set_action(Name(!step.after      ? Action::kRemove
                          : step.before.up ? Action::kChange
                                           : Action::kCreate));
  }
  if (plan_.dry_run() || absl::IsCancelled(status)) return;
  if (step.before.up) {
    log::Error(kind, " ", step.name, " runs on unchanged: ", status.message());
  } else if (!step.before.wanted || status.code() != step.before.trouble.code()) {
    log::Error(kind, " ", step.new_name(), " is down: ", status.message(), " (will keep trying)");
  }
}

void Report::Failed(const InterfaceStep& step, const absl::Status& status) {
  AddFailure("interface", step, status);
}

void Report::Failed(const FlowStep& step, const absl::Status& status) {
  AddFailure("flow", step, status);
}

}  // namespace nicd
