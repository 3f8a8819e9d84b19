#include "daemon/control/table/transaction.h"

#include <algorithm>

#include "daemon/control/table/handover.h"
#include "daemon/drivers/host/reach.h"
#include "daemon/flow/pattern.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

// What rules take in the table and in a driver, and again for a moment while they are listed, saved
// or moved to a larger table. Both are estimates from the sizes of the structures.
constexpr uint64_t kBytesPerRule = 640;
constexpr uint64_t kBytesPerPattern = 1024;

// Larger demands are worth a fresh look at the limits.
constexpr uint64_t kLargeDemandBytes = 64 << 20;

uint64_t BytesOf(std::span<const Rule> rules) {
  size_t patterns = 0;
  for (const Rule& rule : rules) patterns += CountPatterns(rule.match);
  return rules.size() * kBytesPerRule + std::min(patterns, kMaxPatterns) * kBytesPerPattern;
}

absl::Status LookUp(const Grant::List& users, const Grant::List& groups, Names& names,
                    std::optional<Grant>& grant) {
  if (grant) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(grant, Grant::Resolve(users, groups, names));
  return absl::OkStatus();
}

bool BecomesInPlace(const Device& from, const Device& to) {
  return from.kind == to.kind && from.identity == to.identity &&
         from.kind->becomes_in_place(from, to);
}

// Two drivers must not serve one port. A bond can have given a card's port another identity.
absl::Status CheckUnused(const Table& table, const InterfaceStep& step, const Device& device) {
  size_t up = 0;
  for (const auto& [name, entry] : table.interfaces) {
    if (!entry.up || name == step.name) continue;
    ++up;
    if (!entry.live || device.identity.empty()) continue;
    Interface& other = *entry.live;
    if (device.kind->identity_can_change) other.Refresh([&other] { other.ReadInfo(); });
    if (other.info().identity == device.identity) return AlreadyAdded(device, name);
  }
  if (up < kMaxInterfaces) return absl::OkStatus();
  return Exhausted("nicd has its limit of ", kMaxInterfaces, " interfaces; remove one first");
}

// Whether a start that found no file of ids would give the flow these.
bool HasDefaultIds(const WantedFlow& flow) {
  return flow.id == IdOfText(flow.name()) && flow.last_rule_id == flow.rules.size() &&
         !flow.spec.mirror() && !flow.replaces;
}

v1::AffectedClient Affected(uint64_t id, const Peer& peer, bool ends) {
  v1::AffectedClient client;
  client.set_id(id);
  client.set_pid(peer.pid);
  client.set_uid(peer.uid);
  client.set_process(peer.process);
  client.set_effect(ends ? "end" : "reset");
  return client;
}

Farewell FarewellFor(const FlowStep& step, const Peer& peer) {
  if (!step.after) return {shm::EndReason::kFlowRemoved, step.why};
  if (step.after->grant.value_or(Grant()).Allows(peer)) return {};
  return {shm::EndReason::kRevoked, absl::StrCat("the permission of ", peer.User(),
                                                 " to read flow ", step.name, " has been revoked")};
}

bool IsRevoked(const InterfaceStep& step, const Peer& peer) {
  return !step.after || !step.after->grant.value_or(Grant()).Allows(peer);
}

// A sender is let go if its driver goes, or its permission.
std::vector<uint64_t> SendersToEvict(const InterfaceStep& step) {
  std::vector<uint64_t> ids;
  if (!step.before.live) return ids;
  for (const auto& [id, sending] : step.before.live->senders()) {
    if (step.closes() || IsRevoked(step, sending->peer)) ids.push_back(id);
  }
  return ids;
}

template <typename Step, typename Entries>
void Enter(const Step& step, Entries& entries) {
  entries.erase(step.name);
  if (!step.after) return;
  entries[step.new_name()] = {
      step.after, !step.stays_down, step.live,
      step.stays_down || step.keeps_trouble ? step.before.trouble : absl::OkStatus()};
}

std::string WarningOf(const FlowStep& step) {
  std::vector<const Rule*> rules;
  for (const Rule& rule : step.coming) {
    if (MayCutOffHost(rule)) rules.push_back(&rule);
  }
  if (rules.empty()) return "";
  return step.interface->worker().Call([&] {
    HostPort* const port = step.interface->driver().host_port();
    return port != nullptr ? port->Warning(rules, /*with_fresh_look=*/true) : "";
  });
}

// A reader that the envelope no longer covers would otherwise just get less, and never know.
void EndStrandedReaders(EventLoop& control, const FlowStep& step) {
  if (!step.before.up || !step.before.wanted->spec.on_demand()) return;
  Flow& flow = *step.before.live;
  const std::map<uint64_t, std::string> stranded =
      flow.interface()->worker().Call([&] { return flow.intake()->subscriptions()->Stranded(); });
  control.Call([&] {
    for (const auto& [id, subscription] : stranded) {
      const auto reader = flow.attachments().find(id);
      if (reader == flow.attachments().end()) continue;
      const auto evict = reader->second->evict;
      evict({shm::EndReason::kRevoked,
             absl::StrCat("flow ", step.name, " no longer covers ", subscription)});
    }
  });
}

bool IsRebuilt(const FlowStep& step) { return step.closes() && step.builds() && step.live; }

}  // namespace

absl::Status Transaction::Examine(Context& context, InterfaceStep& step) {
  NICD_RETURN_IF_ERROR(step.obstacle);
  if (!step.after) {
    step.difference.action = Action::kRemove;
    return absl::OkStatus();
  }
  const v1::InterfaceSpec& spec = step.after->spec;
  NICD_RETURN_IF_ERROR(
      LookUp(spec.allow_send_users(), spec.allow_send_groups(), context.names, step.after->grant));
  if (step.before.up || step.stays_down) {
    step.difference = Diff(*step.before.wanted, *step.after);
    step.live = step.before.live;
    if (step.stays_down || SameHardware(step.before.wanted->spec, spec)) return absl::OkStatus();
  }
  NICD_ASSIGN_OR_RETURN(Device device, LocateDevice(spec));
  NICD_RETURN_IF_ERROR(CheckUnused(context.table, step, device));
  if (!step.before.up) {
    step.difference.action = Action::kCreate;
  } else if (!step.live || !BecomesInPlace(step.live->device(), device)) {
    step.difference.action = Action::kRebuild;
    step.live.reset();
  }
  step.device = std::move(device);
  return absl::OkStatus();
}

absl::StatusOr<size_t> Transaction::TakeHeadroom(const Demand& demand, const std::string& what) {
  uint64_t bytes = demand.heap_bytes + demand.table_bytes;
  for (const uint64_t pool : demand.pools) bytes += pool;
  // Reading the limits takes a time that grows with the flows, so small demands share one reading.
  const bool fresh = std::exchange(context_.headroom_is_fresh, false);
  if (context_.headroom && (fresh || context_.dry_run || bytes < kLargeDemandBytes)) {
    absl::StatusOr<size_t> taken = context_.headroom->Take(demand, what);
    context_.headroom_is_fresh = fresh && !taken.ok();
    if (taken.ok() || fresh || context_.dry_run) return taken;
  }
  NICD_ASSIGN_OR_RETURN(context_.headroom, Headroom::Measure());
  absl::StatusOr<size_t> taken = context_.headroom->Take(demand, what);
  context_.headroom_is_fresh = !taken.ok();
  return taken;
}

absl::Status Transaction::OpenInterface(InterfaceStep& step) {
  if (!step.device) return absl::OkStatus();
  if (!step.builds()) {
    return step.live->worker().Call(
        [&] { return step.live->driver().CheckMode(step.device->spec.rx_mode()); });
  }
  Demand demand = step.device->kind->demand(*step.device);
  ++demand.threads;  // The worker, with its loop's two descriptors.
  demand.descriptors += 2;
  NICD_RETURN_IF_ERROR(TakeHeadroom(demand, "interface " + step.new_name()).status());
  if (context_.dry_run) return step.device->kind->check(*step.device);
  NICD_ASSIGN_OR_RETURN(step.live, Interface::Open(context_.threads, *step.device));
  return absl::OkStatus();
}

// Null in a dry run, for an interface that would have been opened.
absl::StatusOr<std::shared_ptr<Interface>> Transaction::InterfaceOf(const FlowStep& step) const {
  const std::string& name = step.after->interface();
  for (const InterfaceStep& interface : batch_.interfaces) {
    if (interface.new_name() == name) return interface.live;
  }
  NICD_ASSIGN_OR_RETURN(const InterfaceEntry* entry, context_.table.FindInterface(name));
  if (!entry->up) return IsDown("interface", name, entry->trouble);
  return entry->live;
}

absl::Status Transaction::Examine(FlowStep& step) {
  NICD_RETURN_IF_ERROR(step.obstacle);
  const WantedFlow* const before = step.before.up ? step.before.wanted.get() : nullptr;
  if (!step.after) {
    step.difference.action = Action::kRemove;
    if (before != nullptr) step.going = before->rules;
    return absl::OkStatus();
  }
  WantedFlow& after = *step.after;
  if (step.follows && step.stays_down) return absl::OkStatus();
  if (!step.stays_down) {
    NICD_ASSIGN_OR_RETURN(step.interface, InterfaceOf(step));
  }
  NICD_RETURN_IF_ERROR(
      LookUp(after.spec.allow_users(), after.spec.allow_groups(), context_.names, after.grant));
  if (before == nullptr) {
    step.difference = step.stays_down ? Diff(*step.before.wanted, after) : Difference();
    step.difference.action = step.stays_down ? Action::kChange : Action::kCreate;
    if (!step.stays_down) step.coming = after.rules;
    return absl::OkStatus();
  }
  if (step.follows) {
    WantedFlow renamed = *before;
    renamed.spec.set_interface(after.interface());
    step.difference = Diff(renamed, after);
    if (batch_.interfaces.front().builds())
      step.difference.Add(Action::kRebuild, "its interface is opened anew");
  } else {
    step.difference = Diff(*before, after);
  }
  if (const Grant grant = after.grant.value_or(Grant());
      step.before.live && !grant.Includes(before->grant.value_or(Grant()))) {
    step.expects_grant = !context_.dry_run;
    const bool in_place = context_.threads.control.Call([&] {
      if (step.expects_grant) step.before.live->ExpectGrant(grant);
      return step.before.live->IsKnownOnlyTo(grant);
    });
    if (!in_place)
      step.difference.Add(Action::kRebuild, "new pools, since a revoked user has mapped the old");
  }
  step.coming = step.builds() ? after.rules : RulesOnlyIn(after, *before);
  step.going = step.builds() ? before->rules : RulesOnlyIn(*before, after);
  if (!step.builds()) step.live = step.before.live;
  return absl::OkStatus();
}

absl::Status Transaction::Draw(FlowStep& step) {
  if (!step.after || !step.interface || step.action() == Action::kNone) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(FlowOptions options, Blueprint::OptionsOf(*step.after));
  step.warning = WarningOf(step);
  if (!step.builds()) {
    if (options.spec.dmabuf() || !step.live) return absl::OkStatus();
    return step.live->queue_set()->blueprint.Readers(step.after->spec).status();
  }
  NICD_ASSIGN_OR_RETURN(step.blueprint, step.interface->worker().Call([&] {
    return Blueprint::Draw(step.interface->driver(), options);
  }));
  return options.spec.dmabuf() ? absl::OkStatus()
                               : step.blueprint->Readers(step.after->spec).status();
}

// All the pools are added up before any is made.
absl::StatusOr<size_t> Transaction::TakeHeadroomForFlows() {
  Demand demand;
  for (const FlowStep* step : batch_.flows) {
    if (step->blueprint && !step->blueprint->options.spec.dmabuf()) step->blueprint->AddTo(demand);
    if (step->builds() && !step->blueprint) {  // A dry run has opened no driver to ask.
      NICD_ASSIGN_OR_RETURN(const FlowOptions options, Blueprint::OptionsOf(*step->after));
      demand.pools.insert(demand.pools.end(), options.spec.dmabuf() ? 0 : options.spec.queues(),
                          options.pool_bytes);
    }
    demand.heap_bytes += BytesOf(step->coming);
    demand.passing_bytes += BytesOf(step->coming);
  }
  if (demand.heap_bytes == 0 && demand.pools.empty()) return 0;
  if (!context_.rule_bytes) {
    context_.rule_bytes = 0;
    for (const auto& [name, entry] : context_.table.flows)
      *context_.rule_bytes += entry.up ? BytesOf(entry.wanted->rules) : 0;
  }
  demand.passing_bytes += *context_.rule_bytes;
  const FlowStep& first = *batch_.flows.front();
  NICD_ASSIGN_OR_RETURN(
      const size_t huge_pools,
      TakeHeadroom(demand,
                   batch_.flows.size() > 1
                       ? absl::StrCat("changing ", batch_.flows.size(), " flows")
                       : (first.builds() ? "flow " : "adding rules to flow ") + first.name));
  context_.rule_bytes = demand.passing_bytes;
  return huge_pools;
}

// The flow runs, but has no rules yet, and nobody can find it.
absl::Status Transaction::Build(FlowStep& step, size_t& huge_pools) {
  if (!step.blueprint) return absl::OkStatus();
  const FlowOptions options = step.blueprint->options;
  const auto intake = std::make_shared<Intake>(step.interface->driver(), options);
  std::shared_ptr<QueueSet> queues;
  if (!options.spec.dmabuf()) {
    const size_t huge = options.pool_bytes % shm::kHugePageBytes == 0
                            ? std::min<size_t>(huge_pools, options.spec.queues())
                            : 0;
    huge_pools -= huge;
    NICD_ASSIGN_OR_RETURN(queues, QueueSet::Create(*step.blueprint, {huge, &context_.cancelled}));
    NICD_RETURN_IF_ERROR(step.interface->worker().Call([&] { return intake->Start(queues); }));
  }
  step.live = std::make_shared<Flow>(step.interface, intake, std::move(queues), step.after->spec);
  return absl::OkStatus();
}

// The state files to write. With `derivable`, only those of ids that nicd can work out again when
// it starts; without, all the others.
StateStore::Files Transaction::Files(bool derivable) const {
  StateStore::Files files;
  for (const InterfaceStep& step : batch_.interfaces) {
    if (derivable || !step.edited) continue;
    files[StateStore::InterfaceFile(step.name)] = "";
    if (!step.after) continue;
    files[StateStore::InterfaceFile(step.new_name())] =
        step.after->origin == Origin::kSaved ? EncodeState(step.after->spec) : "";
  }
  for (const FlowStep* step : batch_.flows) {
    const WantedFlow* const flow = step->after.get();
    const bool of_file = flow != nullptr && flow->origin == Origin::kFile;
    // What a file's flow has on the disk is what last ran, and a rename does not change that.
    if (!step->edited || (of_file && step->follows)) continue;
    if (derivable != (of_file && !context_.must_save && HasDefaultIds(*flow))) continue;
    const bool saved = flow != nullptr && flow->origin == Origin::kSaved;
    files[StateStore::FlowFile(step->name)] = saved ? EncodeState(flow->ToSaved()) : "";
    files[StateStore::IdsFile(step->name)] = of_file ? EncodeState(flow->ToIds()) : "";
  }
  return files;
}

// Passes a failure of the store on, unless the change is to go ahead unsaved.
absl::Status Transaction::Save(absl::Status status) {
  if (status.ok() || context_.must_save) return status;
  log::Warn(status.message());
  context_.store.Undo();
  return absl::OkStatus();
}

absl::Status Transaction::SetMode(InterfaceStep& step, const v1::InterfaceSpec& spec) const {
  const std::string mode = spec.rx_mode().empty() ? "auto" : spec.rx_mode();
  return step.live->worker().Call([&] { return step.live->driver().SetMode(mode); });
}

absl::Status Transaction::Prepare() {
  if (context_.cancelled) return ShuttingDown();
  const auto for_flows = [this](auto work) {
    for (FlowStep* step : batch_.flows) {
      if (absl::Status status = work(*step); !status.ok()) {
        const bool alone = batch_.flows.size() == 1 && !step->follows;
        return alone ? status : WithContext("flow " + step->name, status);
      }
    }
    return absl::OkStatus();
  };
  for (InterfaceStep& step : batch_.interfaces) NICD_RETURN_IF_ERROR(OpenInterface(step));
  NICD_RETURN_IF_ERROR(for_flows([this](FlowStep& step) { return Examine(step); }));
  NICD_RETURN_IF_ERROR(for_flows([this](FlowStep& step) { return Draw(step); }));
  NICD_ASSIGN_OR_RETURN(size_t huge_pools, TakeHeadroomForFlows());
  if (context_.dry_run) return absl::OkStatus();

  StateStore& store = context_.store;
  NICD_RETURN_IF_ERROR(Save(store.Stage(Files(/*derivable=*/false))));
  NICD_RETURN_IF_ERROR(for_flows([&](FlowStep& step) { return Build(step, huge_pools); }));
  for (InterfaceStep& step : batch_.interfaces) {
    if (!step.device || step.builds()) continue;
    NICD_RETURN_IF_ERROR(SetMode(step, step.after->spec));
    step.mode_changed = true;
  }
  // A rule that the card may refuse must not be on the disk if nicd is killed. Where there is none,
  // the disk goes first, so that a rebuilt flow does not wait for it between two sets of rules.
  const bool has_new_rules = std::ranges::any_of(batch_.flows, [](const FlowStep* step) {
    return !step->coming.empty() &&
           (!step->before.up || step->after->rules != step->before.wanted->rules ||
            step->interface != step->before.live->interface());
  });
  if (!has_new_rules) NICD_RETURN_IF_ERROR(Save(store.Commit()));
  for (const FlowStep* step : batch_.flows) {
    if (IsRebuilt(*step))
      context_.threads.control.Call([&] { step->live->RecordForNames(*step->before.live); });
  }
  NICD_RETURN_IF_ERROR(handover::Begin(batch_.flows));
  return has_new_rules ? Save(store.Commit()) : absl::OkStatus();
}

void Transaction::Undo() {
  if (context_.dry_run) return;
  handover::Undo(batch_.flows);
  for (FlowStep* step : batch_.flows) {
    if (step->came || step->went) EndStrandedReaders(context_.threads.control, *step);
    if (step->expects_grant)
      context_.threads.control.Call([&] { step->before.live->ExpectGrant(std::nullopt); });
    if (step->live && step->builds())
      step->interface->worker().Call([&] { step->live->intake()->Close(); });
    step->live.reset();
    step->interface.reset();
  }
  for (InterfaceStep& step : batch_.interfaces) {
    if (step.mode_changed) SetMode(step, step.before.wanted->spec).IgnoreError();
    step.live.reset();
  }
  context_.store.Undo();
}

// On the control thread.
void Transaction::ListClients() {
  for (InterfaceStep& step : batch_.interfaces) {
    for (const uint64_t id : SendersToEvict(step)) {
      const Peer& peer = step.before.live->senders().at(id)->peer;
      step.clients.push_back(Affected(id, peer, IsRevoked(step, peer)));
    }
  }
  for (FlowStep* step : batch_.flows) {
    if (!step->closes() || !step->before.live) continue;
    for (const auto& [id, attachment] : step->before.live->attachments()) {
      const bool ends = FarewellFor(*step, attachment->peer).reason ||
                        attachment->queue >= std::max<int64_t>(step->after->spec.queues(), 1) ||
                        step->after->spec.dmabuf() != step->before.wanted->spec.dmabuf();
      step->clients.push_back(Affected(id, attachment->peer, ends));
    }
  }
}

// On the control thread.
void Transaction::Publish() {
  ListClients();
  for (const InterfaceStep& step : batch_.interfaces) Enter(step, context_.table.interfaces);
  for (FlowStep* step : batch_.flows) {
    if (step->after && !step->stays_down && !step->follows) step->after->replaces.reset();
    Enter(*step, context_.table.flows);
  }
}

void Transaction::Finish() {
  EventLoop& control = context_.threads.control;
  // A capture file must stop playing before its readers' rules go.
  if (std::ranges::any_of(batch_.flows, &FlowStep::closes)) {
    control.Call([&] {
      for (const FlowStep* step : batch_.flows) {
        if (step->closes()) step->before.live->EndAllReading();
      }
    });
  }
  handover::Finish(batch_.flows);
  control.Call([&] {
    for (const FlowStep* step : batch_.flows) {
      if (IsRebuilt(*step)) step->live->InheritNames(control, *step->before.live);
    }
    Publish();
  });
  // Letting a reader go takes a moment of its poller's, so other work gets a turn between flows.
  for (FlowStep* step : batch_.flows) {
    if (!step->before.up || step->action() == Action::kNone) continue;
    Flow& old = *step->before.live;
    const std::shared_ptr<QueueSet> freed_here = control.Call([&]() -> std::shared_ptr<QueueSet> {
      if (step->closes())
        return old.Close([&](const Peer& peer) { return FarewellFor(*step, peer); });
      old.ExpectGrant(std::nullopt);
      old.SetLimits(step->after->spec);
      return nullptr;
    });
    if (step->went && !step->closes()) EndStrandedReaders(control, *step);
  }
  for (InterfaceStep& step : batch_.interfaces) {
    if (!step.before.up || step.action() == Action::kNone) continue;
    Interface& old = *step.before.live;
    control.Call([&] {
      for (const uint64_t id : SendersToEvict(step)) {
        const auto evict = old.senders().at(id)->evict;
        evict();
      }
    });
    // Either way the worker has then finished with the senders that were let go.
    step.closes() ? old.Close() : old.worker().Call([] {});
  }
  context_.store.Finish();
  context_.store.Jot(Files(/*derivable=*/true));
}

absl::Status Transaction::Run() {
  if (absl::Status status = Prepare(); !status.ok()) {
    Undo();
    return status;
  }
  if (context_.dry_run) {
    context_.threads.control.Call([this] { Publish(); });
  } else {
    Finish();
  }
  return absl::OkStatus();
}

}  // namespace nicd
