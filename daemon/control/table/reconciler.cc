#include "daemon/control/table/reconciler.h"

#include <algorithm>
#include <deque>
#include <set>

#include "daemon/control/table/admission.h"
#include "daemon/control/table/report.h"
#include "daemon/control/table/transaction.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

constexpr Nanos kFirstRetry = 100 * kMillisecond;
constexpr Nanos kLastRetry = 5 * kSecond;

absl::Status NotTriedYet() { return absl::UnknownError("it is being set up"); }

template <typename Wanted, typename Entries>
void EnterSaved(const std::string& name, Wanted wanted, Entries& entries) {
  const absl::Status trouble = wanted.damage.ok() ? NotTriedYet() : wanted.damage;
  entries[name] = {.wanted = std::make_shared<Wanted>(std::move(wanted)), .trouble = trouble};
}

template <typename Wanted, typename Entries>
void EnterDamaged(absl::string_view kind, absl::string_view remedy,
                  const std::vector<std::pair<std::string, absl::Status>>& files,
                  Entries& entries) {
  for (const auto& [name, why] : files) {
    if (!CheckName(kind, name).ok()) continue;
    Wanted wanted = {.damage = absl::DataLossError(absl::StrCat(why.message(), "; ", remedy))};
    wanted.spec.set_name(name);
    EnterSaved(name, std::move(wanted), entries);
  }
}

template <typename Entries>
bool AnyWaits(const Entries& entries) {
  return std::ranges::any_of(entries, [](const auto& entry) {
    return !entry.second.up && entry.second.wanted->damage.ok();
  });
}

// The file as it was last in effect: a flow that lost to a running one is where it was, with the
// rules that it had.
Declared AsItRan(Declared file, const FileMemory& memory, const std::set<std::string>& yielded) {
  for (WantedFlow& flow : file.flows) {
    if (!yielded.contains(flow.name())) continue;
    const WantedFlow& ran = memory.flows.at(flow.name());
    flow.rules = ran.rules;
    flow.spec.set_mirror(ran.spec.mirror());
    if (!flow.interface().empty()) flow.spec.set_interface(ran.interface());
  }
  std::erase_if(file.flows, [](const WantedFlow& flow) { return flow.rules.empty(); });
  return file;
}

}  // namespace

// One Reconcile: cuts the edit into batches, and runs a transaction for each.
class Reconciler::Pass {
 public:
  Pass(Reconciler& owner, const Edit& edit, Occasion occasion, Names& names, bool dry_run)
      : edit_(edit),
        occasion_(occasion),
        copy_(dry_run ? owner.table_ : Table()),
        context_{.threads = owner.threads_,
                 .table = dry_run ? copy_ : owner.table_,
                 .store = owner.store_,
                 .names = names,
                 .cancelled = owner.cancelled_,
                 .dry_run = dry_run,
                 .must_save = occasion == Occasion::kCall || occasion == Occasion::kReload},
        report_(dry_run),
        flows_up_(std::ranges::count_if(table_.flows, [](auto& flow) { return flow.second.up; })) {}

  absl::StatusOr<v1::Plan> ApplyAll() {
    std::deque<FlowStep> steps;
    Batch batch;
    for (const InterfaceEdit& edit : edit_.interfaces)
      NICD_RETURN_IF_ERROR(AddInterface(edit, batch, steps));
    for (const FlowEdit& edit : edit_.flows)
      batch.flows.push_back(&steps.emplace_back(table_.flows, edit));
    NICD_RETURN_IF_ERROR(CheckLimit(batch.flows));
    NICD_RETURN_IF_ERROR(
        Admission(table_, batch.flows, /*down_flows_count=*/true).Admit(batch.flows));
    NICD_RETURN_IF_ERROR(Transaction(context_, batch).Run());
    report_.Applied(batch);
    return report_.Take();
  }

  // Interfaces are added before their flows, and removed after them.
  v1::Plan ApplyEach() {
    for (const InterfaceEdit& edit : edit_.interfaces) {
      if (edit.wanted) ApplyInterface(edit);
    }
    ApplyFlows();
    for (const InterfaceEdit& edit : edit_.interfaces) {
      if (!edit.wanted) ApplyInterface(edit);
    }
    return report_.Take();
  }

 private:
  // With a step for each flow that must follow it.
  absl::Status AddInterface(const InterfaceEdit& edit, Batch& batch, std::deque<FlowStep>& steps) {
    InterfaceStep& step = batch.interfaces.emplace_back(table_.interfaces, edit);
    NICD_RETURN_IF_ERROR(Transaction::Examine(context_, step));
    const bool reopens = step.action() == Action::kRebuild;
    if (!reopens && step.new_name() == step.name) return absl::OkStatus();
    std::map<std::string, const WantedFlow*> edits;
    for (const FlowEdit& flow : edit_.flows) edits.emplace(flow.name, flow.wanted.get());
    for (const std::string& name : table_.FlowsOn(step.name)) {
      const FlowEntry& entry = table_.flows.at(name);
      if (!entry.up && (step.new_name() == step.name || !entry.wanted->damage.ok())) continue;
      const auto flow = std::make_shared<WantedFlow>(*entry.wanted);
      // If the flow has new sizes too, and nothing that could be refused later, this one rebuild
      // serves for both.
      const WantedFlow* const next = edits[name];
      if (reopens && entry.up && flow->origin == Origin::kFile && next != nullptr &&
          next->origin == Origin::kFile && next->rules == flow->rules &&
          next->interface() == step.new_name() && next->spec.mirror() == flow->spec.mirror()) {
        flow->TakeSizes(*next);
      }
      flow->spec.set_interface(step.new_name());
      FlowStep& follower = steps.emplace_back(
          table_.flows, FlowEdit{.name = name, .wanted = flow, .may_stay_down = !entry.up});
      follower.follows = follower.keeps_trouble = true;
      batch.flows.push_back(&follower);
    }
    return absl::OkStatus();
  }

  void ApplyInterface(const InterfaceEdit& edit) {
    std::deque<FlowStep> steps;
    Batch batch;
    absl::Status status = AddInterface(edit, batch, steps);
    if (const auto flows = edit.wanted ? std::vector<std::string>() : table_.FlowsOn(edit.name);
        !flows.empty()) {
      status = Refused("flow ", flows.front(), " still runs on it");
    }
    if (status.ok()) status = Transaction(context_, batch).Run();
    if (!status.ok()) return Fail(batch.interfaces.front(), status, table_.interfaces);
    report_.Applied(batch);
  }

  absl::Status CheckLimit(const Admission::Group& group) const {
    return flows_up_ + Growth(group) > kMaxFlows ? TooManyFlows() : absl::OkStatus();
  }

  static int64_t Growth(const Admission::Group& group) {
    int64_t growth = 0;
    for (const FlowStep* step : group)
      growth += (step->after && !step->stays_down ? 1 : 0) - (step->before.up ? 1 : 0);
    return growth;
  }

  void ApplyFlows() {
    std::deque<FlowStep> steps;
    Admission::Group all;
    for (const FlowEdit& edit : edit_.flows) {
      FlowEdit present = edit;
      // A flow that only waits to come up may have followed its interface to another name.
      if (edit.wanted && edit.wanted->origin != Origin::kFile && edit.why.empty())
        present.wanted = table_.flows.at(edit.name).wanted;
      all.push_back(&steps.emplace_back(table_.flows, present));
    }
    Admission admission(table_, all, /*down_flows_count=*/false);
    for (const Admission::Group& group : admission.Groups()) {
      Batch batch = {.flows = group};
      absl::Status status = CheckLimit(group);
      if (status.ok()) status = admission.Admit(group);
      if (status.ok()) {
        status = Transaction(context_, batch).Run();
        if (!status.ok()) admission.Withdraw(group);
      } else {
        RememberYielding(group);
      }
      if (status.ok()) {
        flows_up_ += Growth(group);
        report_.Applied(batch);
      }
      for (FlowStep* step : group) {
        if (!status.ok()) Fail(*step, status, table_.flows);
        step->coming = step->going = {};
      }
    }
  }

  // At a start the file's flows come first. One that has lost to a running flow must not win then.
  void RememberYielding(const Admission::Group& group) {
    if (context_.dry_run || occasion_ == Occasion::kRetry) return;
    for (const FlowStep* step : group) {
      if (!step->after || step->after->origin != Origin::kFile) continue;
      const bool ran = step->before.up && step->before.wanted->origin == Origin::kFile;
      const WantedFlow& flow = ran ? *step->before.wanted : *step->after;
      v1::SavedFlow ids = flow.ToIds();
      ids.mutable_spec()->set_interface(flow.interface());
      if (!ran) ids.mutable_spec()->clear_rules();
      ids.set_yielded(true);
      const absl::Status saved =
          context_.store.Save({{StateStore::IdsFile(step->name), EncodeState(ids)}});
      if (!saved.ok()) log::Warn(saved.message());
    }
  }

  // What is up runs on as it was. What is down is now wanted as the edit has it, and waits.
  template <typename Step, typename Entries>
  void Fail(const Step& step, const absl::Status& status, Entries& entries) {
    report_.Failed(step, status);
    context_.threads.control.Call([&] {
      if (step.before.wanted) entries[step.name].trouble = status;
      if (step.before.up || !step.after) return;
      auto& entry = entries[step.new_name()];
      if (step.edited) entry.wanted = step.after;
      entry.trouble = status;
    });
  }

  const Edit& edit_;
  const Occasion occasion_;
  Table copy_;
  Transaction::Context context_;
  Table& table_ = context_.table;
  Report report_;
  int64_t flows_up_;
};

absl::StatusOr<v1::Plan> Reconciler::Reconcile(const Edit& edit, Occasion occasion, Names& names,
                                               bool dry_run) {
  Pass pass(*this, edit, occasion, names, dry_run);
  return occasion == Occasion::kCall ? pass.ApplyAll() : pass.ApplyEach();
}

v1::Plan Reconciler::ApplyFile(const Declared& file, Occasion occasion, Names& names,
                               bool dry_run) {
  Machine machine;
  // Release 0.1.0 saved no ids for the file's flows, and its readers know them by these.
  if (occasion == Occasion::kStart) machine.new_id = IdOfText;
  const Merged merged = Merge(table_, file, memory_, machine, occasion == Occasion::kRetry);
  if (!dry_run) {
    memory_.default_interface = merged.default_interface;
    const absl::Status saved =
        store_.Save({{StateStore::kDefaultInterfaceFile,
                      merged.default_interface ? EncodeState(*merged.default_interface) : ""}});
    if (!saved.ok() && occasion != Occasion::kRetry) log::Warn(saved.message());
  }
  return *Reconcile(merged.edit, occasion, names, dry_run);
}

void Reconciler::ScheduleRetry(Nanos delay) {
  retry_ = {};
  if (cancelled_ || (!AnyWaits(table_.interfaces) && !AnyWaits(table_.flows))) return;
  retry_ = setup_.After(delay, [this, delay] {
    Names names;
    ApplyFile(file_, Occasion::kRetry, names, /*dry_run=*/false);
    ScheduleRetry(std::min(2 * delay, kLastRetry));
  });
}

absl::Status Reconciler::Start(Declared file) {
  file_ = std::move(file);
  std::set<std::string> yielded;
  StateStore::Files stale;
  {
    NICD_ASSIGN_OR_RETURN(const StateStore::Contents saved, store_.Load());
    Table table;
    for (const v1::InterfaceSpec& spec : saved.interfaces)
      EnterSaved(spec.name(), WantedInterface{.spec = spec}, table.interfaces);
    for (const v1::SavedFlow& flow : saved.flows)
      EnterSaved(flow.spec().name(), WantedFlow::From(flow), table.flows);
    EnterDamaged<WantedInterface>("interface", "add the interface again", saved.damaged_interfaces,
                                  table.interfaces);
    EnterDamaged<WantedFlow>("flow", "remove the flow and add it again", saved.damaged_flows,
                             table.flows);
    threads_.control.Call([&] { table_ = std::move(table); });
    memory_.default_interface = saved.default_interface;
    for (const v1::SavedFlow& ids : saved.ids) {
      stale[StateStore::IdsFile(ids.spec().name())] = "";
      WantedFlow flow = WantedFlow::From(ids);
      if (!flow.damage.ok()) continue;
      if (ids.yielded()) yielded.insert(flow.name());
      memory_.flows.emplace(ids.spec().name(), std::move(flow));
    }
  }
  for (const WantedFlow& flow : file_.flows) stale.erase(StateStore::IdsFile(flow.name()));
  store_.Jot(stale);

  Names names;
  if (!yielded.empty())
    ApplyFile(AsItRan(file_, memory_, yielded), Occasion::kStart, names, /*dry_run=*/false);
  ApplyFile(file_, Occasion::kStart, names, /*dry_run=*/false);
  memory_.flows.clear();
  threads_.control.Call([&] { table_.starting = false; });
  ScheduleRetry(kFirstRetry);
  return absl::OkStatus();
}

v1::Plan Reconciler::Reload(Declared file, Names& names, bool dry_run) {
  v1::Plan plan = ApplyFile(file, Occasion::kReload, names, dry_run);
  if (dry_run) return plan;
  file_ = std::move(file);
  ScheduleRetry(kFirstRetry);
  return plan;
}

absl::StatusOr<v1::Plan> Reconciler::Call(const Edit& edit, Names& names, bool dry_run) {
  NICD_ASSIGN_OR_RETURN(v1::Plan plan, Reconcile(edit, Occasion::kCall, names, dry_run));
  if (dry_run || (!AnyWaits(table_.interfaces) && !AnyWaits(table_.flows))) return plan;
  const bool mends = !edit.interfaces.empty() || edit.flows.front().may_stay_down;
  if (mends) ApplyFile(file_, Occasion::kRetry, names, /*dry_run=*/false);
  if (mends || !edit.flows.front().wanted) ScheduleRetry(kFirstRetry);
  for (const FlowEdit& flow : edit.flows) {
    if (flow.may_stay_down && !table_.flows.at(flow.name).up)
      plan.add_notes(Message(IsDown("flow", flow.name, table_.flows.at(flow.name).trouble)));
  }
  return plan;
}

void Reconciler::Close() {
  EventLoop& control = threads_.control;
  const Table table = control.Call([&] { return std::exchange(table_, {}); });
  for (const auto& [name, entry] : table.flows) {
    if (!entry.live) continue;
    Flow& flow = *entry.live;
    control.Call([&] { flow.EndAllReading(); });
    flow.interface()->worker().Call([&] { flow.intake()->Close(); });
    control.Call([&] { return flow.Close([](const Peer&) { return Farewell(); }); });
  }
  for (const auto& [name, entry] : table.interfaces) {
    if (!entry.live) continue;
    control.Call([&] {
      while (!entry.live->senders().empty()) {
        const auto evict = entry.live->senders().begin()->second->evict;
        evict();
      }
    });
    entry.live->Close();
  }
}

}  // namespace nicd
