#include "daemon/control/table/handover.h"

#include <algorithm>

#include "daemon/flow/overlap.h"
#include "daemon/flow/pattern.h"
#include "daemon/util/log.h"

namespace nicd::handover {
namespace {

template <typename Work>
auto OnWorker(const Flow& flow, Work work) {
  return flow.interface()->worker().Call([&] { return work(*flow.intake()); });
}

void TakeAway(FlowStep& step) {
  if (step.going.empty() || std::exchange(step.went, true)) return;
  OnWorker(*step.before.live, [&](Intake& intake) { intake.RemoveRules(step.going); });
}

// Two mirrors of one rank cannot overlap even for a moment, and two drivers of one card know
// nothing of each other's entries.
bool MustGoFirst(const FlowStep& step) {
  if (step.going.empty()) return false;
  const Interface& old = *step.before.live->interface();
  return step.before.wanted->spec.mirror() ||
         (step.interface && step.interface.get() != &old && !old.device().identity.empty() &&
          step.interface->device().identity == old.device().identity);
}

absl::Status Install(std::span<FlowStep* const> steps) {
  for (FlowStep* step : steps) {
    if (step->coming.empty() || step->came) continue;
    step->tried = true;
    NICD_RETURN_IF_ERROR(
        OnWorker(*step->live, [&](Intake& intake) { return intake.AddRules(step->coming); }));
    step->came = true;
  }
  return absl::OkStatus();
}

size_t Patterns(std::span<FlowStep* const> steps, std::vector<Rule> FlowStep::*rules) {
  size_t patterns = 0;
  for (const FlowStep* step : steps) {
    for (const Rule& rule : step->*rules) patterns += CountPatterns(rule.match);
  }
  return patterns;
}

// Whether some packet that the flow had before, and has now, had no rule in between.
bool WasInterrupted(const FlowStep& step) {
  if (!step.went || !step.came) return false;
  OverlapIndex old_rules;
  for (const Rule& rule : step.going) old_rules.Add(rule, 0);
  bool found = false;
  for (const Rule& rule : step.coming) {
    old_rules.Search(
        rule.match, [&](uint32_t) { return !found; }, [&](uint32_t, const Rule&) { found = true; });
  }
  return found;
}

}  // namespace

absl::Status Begin(std::span<FlowStep* const> steps) {
  if (const size_t coming = Patterns(steps, &FlowStep::coming); coming > 0) {
    for (FlowStep* step : steps) {
      if (MustGoFirst(*step)) TakeAway(*step);
    }
    absl::Status status = Install(steps);
    // A table that has no room for both may have room for either.
    if (absl::IsResourceExhausted(status) && 2 * Patterns(steps, &FlowStep::going) >= coming) {
      for (FlowStep* step : steps) TakeAway(*step);
      status = Install(steps);
    }
    NICD_RETURN_IF_ERROR(status);
  }
  for (FlowStep* step : steps) {
    if (step->action() != Action::kChange || !step->live) continue;
    const Hashing hashing = step->after->hashing();
    if (hashing == step->before.wanted->hashing()) continue;
    NICD_RETURN_IF_ERROR(
        OnWorker(*step->live, [&](Intake& intake) { return intake.SetHashing(hashing); }));
    step->hash_changed = true;
  }
  return absl::OkStatus();
}

void Undo(std::span<FlowStep* const> steps) {
  for (FlowStep* step : steps) {
    if (step->came)
      OnWorker(*step->live, [&](Intake& intake) { intake.RemoveRules(step->coming); });
  }
  const bool tried = std::ranges::any_of(steps, &FlowStep::tried);
  for (FlowStep* step : steps) {
    if (!step->before.live) continue;
    const Flow& old = *step->before.live;
    const bool contested =
        tried && !step->going.empty() && (steps.size() > 1 || step->builds()) &&
        !(old.interface()->device().kind->keeps_older_rule && step->coming == step->going);
    if (!step->went && !step->hash_changed && !contested) continue;
    const absl::Status status = OnWorker(old, [&](Intake& intake) {
      absl::Status restored = intake.SetHashing(step->before.wanted->hashing());
      if (step->went) restored.Update(intake.RestoreRules(step->going));
      if (step->went || contested) intake.ReportInterruption();
      return restored;
    });
    if (!status.ok())
      log::Error("flow ", step->name, " could not be put back as it was: ", status.message());
  }
}

void Finish(std::span<FlowStep* const> steps) {
  for (FlowStep* step : steps) {
    if (step->closes()) {
      OnWorker(*step->before.live, [](Intake& intake) { intake.Close(); });
    } else {
      if (WasInterrupted(*step))
        OnWorker(*step->live, [](Intake& intake) { intake.ReportInterruption(); });
      TakeAway(*step);
    }
  }
}

}  // namespace nicd::handover
