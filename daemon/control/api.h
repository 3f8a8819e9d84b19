// The control plane, as its callers see it. Each call blocks, so none is for the control thread,
// unless that stands in for every worker too.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "daemon/control/table/reconciler.h"
#include "daemon/control/views.h"

namespace nicd {

// The configuration file, read afresh and checked.
struct Reread {
  Declared declared;
  std::vector<std::string> notes;
  std::function<void()> apply_settings = [] {};
};

class Api {
 public:
  // A change whose turn has not come by then is not made.
  using Deadline = std::chrono::system_clock::time_point;
  static constexpr Deadline kNoDeadline = Deadline::max();
  using Rereader = std::function<absl::StatusOr<Reread>(Names&)>;

  static absl::StatusOr<std::unique_ptr<Api>> Create(Threads threads, StateStore store,
                                                     Rereader reread);
  ~Api() { Close(); }

  // On the control thread, once no call can come: stops every flow and interface.
  void Close();

  // --- These do not wait. Each `done` is called on the control thread.

  void Start(Declared file, std::function<void(absl::Status)> done);
  void ReloadSoon(std::function<void()> done);
  // No change is under way by `done`, and none will follow.
  void Stop(std::function<void()> done);

  // --- Changes take turns.

  absl::StatusOr<v1::Interface> Call(const v1::AddInterfaceRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::Plan> Call(const v1::SetInterfaceRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::RemoveInterfaceResponse> Call(const v1::RemoveInterfaceRequest&,
                                                   Deadline = kNoDeadline);
  absl::StatusOr<v1::Flow> Call(const v1::AddFlowRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::Plan> Call(const v1::SetFlowRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::RemoveFlowResponse> Call(const v1::RemoveFlowRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::AddRulesResponse> Call(const v1::AddRulesRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::RemoveRulesResponse> Call(const v1::RemoveRulesRequest&,
                                               Deadline = kNoDeadline);
  absl::StatusOr<v1::Plan> Call(const v1::ReloadRequest&, Deadline = kNoDeadline);
  absl::StatusOr<v1::Plan> Call(const v1::DryRunRequest&, Deadline = kNoDeadline);

  // --- These never wait for a change.

  const Views& views() const { return views_; }

  // --- For the control thread.

  const PollerSet& pollers() const { return threads_.pollers; }
  const Table& table() const { return table_; }
  MemoryWorkers memory_workers() const { return {threads_.control, *memory_}; }

 private:
  // Runs in the change's turn, once it has applied.
  using Then = absl::FunctionRef<absl::Status(const Edit&)>;

  Api(Threads threads, Worker setup, Worker memory, StateStore store, Rereader reread);

  absl::StatusOr<v1::Plan> InTurn(Deadline deadline,
                                  absl::FunctionRef<absl::StatusOr<v1::Plan>()> work);
  template <typename Request>
  absl::StatusOr<v1::Plan> Change(const Request& request, Deadline deadline, bool dry_run,
                                  Then then);
  template <typename Request>
  absl::StatusOr<v1::Plan> Change(const Request& request, Deadline deadline, bool dry_run = false);
  absl::StatusOr<v1::Plan> Reload(bool dry_run);

  const Threads threads_;
  const Worker memory_;
  const Rereader reread_;
  Table table_;
  const Views views_{threads_, table_};
  Reconciler reconciler_;
  std::atomic<bool> reload_waits_ = false;
  Worker setup_;
};

}  // namespace nicd
