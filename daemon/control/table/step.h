// One entry's part in a transaction.
#pragma once

#include <vector>

#include "daemon/control/table/diff.h"
#include "daemon/control/table/table.h"

namespace nicd {

template <typename Wanted, typename Live>
struct Step {
  // `entries` is the table's map.
  Step(const std::map<std::string, Entry<Wanted, Live>>& entries, const EntryEdit<Wanted>& edit)
      : name(edit.name), why(edit.why), obstacle(edit.obstacle), stays_down(edit.may_stay_down) {
    if (const auto entry = entries.find(name); entry != entries.end()) before = entry->second;
    if (edit.wanted) after = std::make_shared<Wanted>(*edit.wanted);
    edited = edit.wanted != before.wanted;
  }

  const std::string& new_name() const { return after ? after->spec.name() : name; }
  Action action() const { return difference.action; }
  // Whether it makes a new live object, and whether it ends the old one.
  bool builds() const { return action() == Action::kCreate || action() == Action::kRebuild; }
  bool closes() const { return before.up && action() >= Action::kRebuild; }

  std::string name;
  std::string why;
  absl::Status obstacle;
  bool stays_down;
  Entry<Wanted, Live> before;     // With nothing wanted, if it is new.
  std::shared_ptr<Wanted> after;  // Null for a removal.
  bool edited;
  bool keeps_trouble = false;

  // Filled in by the transaction.
  Difference difference;
  std::shared_ptr<Live> live;  // What will run.
  std::vector<v1::AffectedClient> clients;
};

struct InterfaceStep : Step<WantedInterface, Interface> {
  using Step::Step;

  std::optional<Device> device;  // Set if the step opens it, or changes its mode.
  bool mode_changed = false;
};

struct FlowStep : Step<WantedFlow, Flow> {
  using Step::Step;

  bool follows = false;  // It is here only for its interface, which is renamed or reopened.

  std::shared_ptr<Interface> interface;
  std::optional<Blueprint> blueprint;
  std::vector<Rule> coming;  // To `live`.
  std::string warning;       // Of what those do to the host.
  std::vector<Rule> going;   // From `before.live`.
  // How far steering has come, for undoing it.
  bool tried = false;
  bool came = false;
  bool went = false;
  bool hash_changed = false;
  bool expects_grant = false;
};

// All of it applies, or none.
struct Batch {
  std::vector<InterfaceStep> interfaces;
  std::vector<FlowStep*> flows;
};

}  // namespace nicd
