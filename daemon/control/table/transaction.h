// Applies one batch, all or nothing. Everything that can fail comes first and can be undone; the
// table and the readers learn of the change only in the last step, which cannot.
#pragma once

#include <atomic>
#include <optional>

#include "daemon/control/state/store.h"
#include "daemon/control/table/step.h"

namespace nicd {

class Transaction {
 public:
  // What the transactions of one Reconcile share.
  struct Context {
    const Threads& threads;
    Table& table;  // In a dry run, a copy.
    StateStore& store;
    Names& names;
    const std::atomic<bool>& cancelled;
    bool dry_run;
    // At the start a full disk must not keep flows down, and there is no caller to refuse.
    bool must_save;
    std::optional<Headroom> headroom;
    bool headroom_is_fresh = false;
    std::optional<uint64_t>
        rule_bytes;  // What listing or changing the rules may take for a moment.
  };

  Transaction(Context& context, Batch& batch) : context_(context), batch_(batch) {}

  // Looks up the step's names and its device, and so decides its action. A step that renames or
  // reopens an interface needs a step beside it for each of the flows there.
  static absl::Status Examine(Context& context, InterfaceStep& step);

  absl::Status Run();

 private:
  absl::Status Prepare();
  absl::Status OpenInterface(InterfaceStep& step);
  absl::Status Examine(FlowStep& step);
  absl::StatusOr<std::shared_ptr<Interface>> InterfaceOf(const FlowStep& step) const;
  absl::Status Draw(FlowStep& step);
  absl::StatusOr<size_t> TakeHeadroom(const Demand& demand, const std::string& what);
  absl::StatusOr<size_t> TakeHeadroomForFlows();
  absl::Status Build(FlowStep& step, size_t& huge_pools);
  StateStore::Files Files(bool derivable) const;
  absl::Status Save(absl::Status status);
  absl::Status SetMode(InterfaceStep& step, const v1::InterfaceSpec& spec) const;
  void Undo();
  void ListClients();
  void Publish();
  void Finish();

  Context& context_;
  Batch& batch_;
};

}  // namespace nicd
