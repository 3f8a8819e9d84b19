// Every interface and flow: what is wanted of it, and what runs. There is no other record.
//
// Only Reconcile changes the table, and it does so on the control thread. So both that thread and
// Reconcile's own can read it with no lock.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/control/live/flow.h"
#include "daemon/control/wanted.h"

namespace nicd {

template <typename Wanted, typename Live>
struct Entry {
  std::shared_ptr<const Wanted> wanted;
  // What is up runs exactly as wanted, since the two are only ever replaced together.
  bool up = false;
  std::shared_ptr<Live> live;  // Null in a dry run's copy of what it would have made.
  // Why it is down or, if it is up, why the last reload left it as it was.
  absl::Status trouble;
};
using InterfaceEntry = Entry<WantedInterface, Interface>;
using FlowEntry = Entry<WantedFlow, Flow>;

struct Table {
  // These give the messages for a name that is unknown.
  absl::StatusOr<const InterfaceEntry*> FindInterface(const std::string& name) const;
  absl::StatusOr<const FlowEntry*> FindFlow(const std::string& name) const;

  std::vector<std::string> FlowsOn(const std::string& interface) const;

  std::map<std::string, InterfaceEntry> interfaces;
  std::map<std::string, FlowEntry> flows;
  bool starting = true;  // What is not here, or not up, may be so in a moment.
};

// Unavailable, with the reason.
absl::Status IsDown(absl::string_view kind, const std::string& name, const absl::Status& trouble);

absl::Status AlreadyAdded(const Device& device, const std::string& interface);
absl::Status TooManyFlows();

// What a call, the file or a retry wants of the table.
template <typename Wanted>
struct EntryEdit {
  std::string name;  // The entry's present name, if `wanted` has another.
  // Null to remove it. The entry's own pointer asks only that it be up.
  std::shared_ptr<const Wanted> wanted;
  std::string why;        // For a person, where the outcome alone would leave them guessing.
  absl::Status obstacle;  // A reason, known already, why it cannot apply.
  bool may_stay_down = false;
};
using InterfaceEdit = EntryEdit<WantedInterface>;
using FlowEdit = EntryEdit<WantedFlow>;

struct Edit {
  std::vector<InterfaceEdit> interfaces;
  std::vector<FlowEdit> flows;
};

// All that making an edit needs to know beside the table.
struct Machine {
  std::function<absl::StatusOr<Device>(const v1::InterfaceSpec&)> locate = LocateDevice;
  std::function<absl::StatusOr<Device>()> only_port = LocateDefaultDevice;
  std::function<uint64_t(const std::string& flow)> new_id = [](const auto&) { return RandomId(); };
};

}  // namespace nicd
