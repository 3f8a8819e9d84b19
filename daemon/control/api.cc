#include "daemon/control/api.h"

#include "daemon/control/table/calls.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

// Names are resolved before a call queues, so that a slow name service delays no other change.
void LookUp(const Grant::List& users, const Grant::List& groups, Names& names) {
  Grant::Resolve(users, groups, names).IgnoreError();
}
void LookUp(const v1::GrantChange& change, Names& names) {
  LookUp(change.allow_users(), change.allow_groups(), names);
  LookUp(change.revoke_users(), change.revoke_groups(), names);
}
void LookUp(const v1::AddInterfaceRequest& request, Names& names) {
  LookUp(request.spec().allow_send_users(), request.spec().allow_send_groups(), names);
}
void LookUp(const v1::AddFlowRequest& request, Names& names) {
  LookUp(request.spec().allow_users(), request.spec().allow_groups(), names);
}
void LookUp(const v1::SetInterfaceRequest& request, Names& names) {
  LookUp(request.senders(), names);
}
void LookUp(const v1::SetFlowRequest& request, Names& names) { LookUp(request.grant(), names); }
void LookUp(const google::protobuf::Message& /*request*/, Names& /*names*/) {}

template <typename Response>
absl::StatusOr<Response> Reply(const absl::StatusOr<v1::Plan>& plan, Response&& response) {
  if (!plan.ok()) return plan.status();
  return std::forward<Response>(response);
}

}  // namespace

Api::Api(Threads threads, Worker setup, Worker memory, StateStore store, Rereader reread)
    : threads_(std::move(threads)),
      memory_(std::move(memory)),
      reread_(std::move(reread)),
      reconciler_(threads_, *setup, table_, std::move(store)),
      setup_(std::move(setup)) {}

absl::StatusOr<std::unique_ptr<Api>> Api::Create(Threads threads, StateStore store,
                                                 Rereader reread) {
  NICD_ASSIGN_OR_RETURN(Worker setup, threads.start_worker("nicd-setup"));
  NICD_ASSIGN_OR_RETURN(Worker memory, threads.start_worker("nicd-memory"));
  return std::unique_ptr<Api>(new Api(std::move(threads), std::move(setup), std::move(memory),
                                      std::move(store), std::move(reread)));
}

void Api::Close() {
  if (!setup_) return;
  setup_->Call([this] { reconciler_.Rest(); });
  setup_.reset();
  reconciler_.Close();
}

void Api::Start(Declared file, std::function<void(absl::Status)> done) {
  setup_->Post([this, file = std::move(file), done = std::move(done)]() mutable {
    absl::Status status;
    try {
      status = reconciler_.Start(std::move(file));
    } catch (const std::bad_alloc&) {
      status = OutOfMemory("restoring the flows");
    }
    threads_.control.Post([done, status] { done(status); });
  });
}

void Api::ReloadSoon(std::function<void()> done) {
  if (reload_waits_.exchange(true)) return;
  setup_->Post([this, done = std::move(done)] {
    reload_waits_ = false;
    Reload(/*dry_run=*/false).IgnoreError();
    threads_.control.Post(done);
  });
}

void Api::Stop(std::function<void()> done) {
  reconciler_.Cancel();
  setup_->Post([this, done = std::move(done)] {
    reconciler_.Rest();
    threads_.control.Post(done);
  });
}

absl::StatusOr<v1::Plan> Api::InTurn(Deadline deadline,
                                     absl::FunctionRef<absl::StatusOr<v1::Plan>()> work) {
  return setup_->Call([&]() -> absl::StatusOr<v1::Plan> {
    if (reconciler_.cancelled()) return ShuttingDown();
    if (std::chrono::system_clock::now() >= deadline)
      return absl::DeadlineExceededError("nicd was busy until the call's deadline");
    return work();
  });
}

template <typename Request>
absl::StatusOr<v1::Plan> Api::Change(const Request& request, Deadline deadline, bool dry_run,
                                     Then then) {
  Names names;
  LookUp(request, names);
  return InTurn(deadline, [&]() -> absl::StatusOr<v1::Plan> {
    const Machine machine;
    NICD_ASSIGN_OR_RETURN(const Edit edit, Calls(table_, machine, names).EditFor(request));
    NICD_ASSIGN_OR_RETURN(v1::Plan plan, reconciler_.Call(edit, names, dry_run));
    NICD_RETURN_IF_ERROR(then(edit));
    return plan;
  });
}

template <typename Request>
absl::StatusOr<v1::Plan> Api::Change(const Request& request, Deadline deadline, bool dry_run) {
  return Change(request, deadline, dry_run, [](const Edit&) { return absl::OkStatus(); });
}

absl::StatusOr<v1::Plan> Api::Reload(bool dry_run) {
  if (reconciler_.cancelled()) return ShuttingDown();
  Names names;
  absl::StatusOr<Reread> file = reread_(names);
  if (!file.ok()) {
    if (!dry_run) log::Error("not reloaded: ", file.status().message());
    return file.status();
  }
  if (!dry_run) file->apply_settings();
  v1::Plan plan = reconciler_.Reload(std::move(file->declared), names, dry_run);
  for (const std::string& note : file->notes) {
    plan.add_notes(note);
    if (!dry_run) log::Warn(note);
  }
  if (!dry_run) log::Info("reloaded the configuration");
  return plan;
}

absl::StatusOr<v1::Interface> Api::Call(const v1::AddInterfaceRequest& request, Deadline deadline) {
  v1::Interface added;
  const auto plan = Change(request, deadline, /*dry_run=*/false, [&](const Edit& edit) {
    NICD_ASSIGN_OR_RETURN(auto list, views_.ListInterfaces(edit.interfaces[0].wanted->spec.name()));
    if (!list.interfaces().empty()) added.Swap(list.mutable_interfaces(0));
    return absl::OkStatus();
  });
  return Reply(plan, std::move(added));
}

absl::StatusOr<v1::Plan> Api::Call(const v1::SetInterfaceRequest& request, Deadline deadline) {
  return Change(request, deadline);
}

absl::StatusOr<v1::RemoveInterfaceResponse> Api::Call(const v1::RemoveInterfaceRequest& request,
                                                      Deadline deadline) {
  return Reply(Change(request, deadline), v1::RemoveInterfaceResponse());
}

absl::StatusOr<v1::Flow> Api::Call(const v1::AddFlowRequest& request, Deadline deadline) {
  v1::Flow added;
  const auto plan = Change(request, deadline, /*dry_run=*/false, [&](const Edit& edit) {
    NICD_ASSIGN_OR_RETURN(auto list, views_.ListFlows(edit.flows[0].name));
    added.Swap(list.mutable_flows(0));
    return absl::OkStatus();
  });
  return Reply(plan, std::move(added));
}

absl::StatusOr<v1::Plan> Api::Call(const v1::SetFlowRequest& request, Deadline deadline) {
  return Change(request, deadline);
}

absl::StatusOr<v1::RemoveFlowResponse> Api::Call(const v1::RemoveFlowRequest& request,
                                                 Deadline deadline) {
  return Reply(Change(request, deadline), v1::RemoveFlowResponse());
}

absl::StatusOr<v1::AddRulesResponse> Api::Call(const v1::AddRulesRequest& request,
                                               Deadline deadline) {
  v1::AddRulesResponse added;
  const auto plan = Change(request, deadline, /*dry_run=*/false, [&](const Edit& edit) {
    for (const Rule& rule : std::span(edit.flows[0].wanted->rules).last(request.rules_size()))
      *added.add_rules() = ToProto(rule);
    NICD_ASSIGN_OR_RETURN(auto list, views_.ListFlows(request.flow(), /*with_rules=*/false));
    added.mutable_notes()->Swap(list.mutable_flows(0)->mutable_notes());
    return absl::OkStatus();
  });
  return Reply(plan, std::move(added));
}

absl::StatusOr<v1::RemoveRulesResponse> Api::Call(const v1::RemoveRulesRequest& request,
                                                  Deadline deadline) {
  return Reply(Change(request, deadline), v1::RemoveRulesResponse());
}

absl::StatusOr<v1::Plan> Api::Call(const v1::ReloadRequest& /*request*/, Deadline deadline) {
  return InTurn(deadline, [this] { return Reload(/*dry_run=*/false); });
}

absl::StatusOr<v1::Plan> Api::Call(const v1::DryRunRequest& request, Deadline deadline) {
  const auto plan = [&](const auto& change) { return Change(change, deadline, /*dry_run=*/true); };
  switch (request.change_case()) {
    case v1::DryRunRequest::kAddInterface:
      return plan(request.add_interface());
    case v1::DryRunRequest::kSetInterface:
      return plan(request.set_interface());
    case v1::DryRunRequest::kRemoveInterface:
      return plan(request.remove_interface());
    case v1::DryRunRequest::kAddFlow:
      return plan(request.add_flow());
    case v1::DryRunRequest::kSetFlow:
      return plan(request.set_flow());
    case v1::DryRunRequest::kRemoveFlow:
      return plan(request.remove_flow());
    case v1::DryRunRequest::kAddRules:
      return plan(request.add_rules());
    case v1::DryRunRequest::kRemoveRules:
      return plan(request.remove_rules());
    case v1::DryRunRequest::kReload:
      return InTurn(deadline, [this] { return Reload(/*dry_run=*/true); });
    case v1::DryRunRequest::CHANGE_NOT_SET:
      break;
  }
  return Invalid("a dry run needs a change to plan, of a kind that this nicd knows");
}

}  // namespace nicd
