#include "daemon/control/table/merge.h"

#include <algorithm>
#include <set>

namespace nicd {
namespace {

// Equal for two ways of writing one rule.
std::string Canonical(const Rule& rule) {
  return absl::StrCat(ToString(rule.match), rule.join ? " joined" : "",
                      rule.queue ? absl::StrCat(" queue ", *rule.queue) : "");
}

absl::Status NumberRules(const WantedFlow* before, WantedFlow& flow) {
  std::multimap<std::string, const Rule*> unclaimed;
  flow.last_rule_id = before != nullptr ? before->last_rule_id : 0;
  if (before != nullptr) {
    for (const Rule& rule : before->rules) unclaimed.emplace(Canonical(rule), &rule);
  }
  for (Rule& rule : flow.rules) {
    const std::string text = unclaimed.empty() ? "" : Canonical(rule);
    const auto kept = unclaimed.lower_bound(text);
    if (kept == unclaimed.end() || kept->first != text) {
      rule.id = ++flow.last_rule_id;
      continue;
    }
    rule.id = kept->second->id;
    if (flow.spec.mirror()) rule.rank = kept->second->rank;
    unclaimed.erase(kept);
  }
  std::ranges::sort(flow.rules, {}, &Rule::id);
  if (flow.last_rule_id <= kMaxRuleId) return absl::OkStatus();
  return Exhausted("it has used its ", kMaxRuleId, " rule ids; give it another name");
}

class Merger {
 public:
  Merger(const Table& table, const Declared& file, const FileMemory& memory, const Machine& machine,
         bool only_down)
      : table_(table), file_(file), memory_(memory), machine_(machine), only_down_(only_down) {}

  Merged Run() {
    for (const WantedInterface& interface : file_.interfaces) spoken_.insert(interface.spec.name());
    for (const WantedInterface& interface : file_.interfaces) MergeInterface(interface);
    for (const WantedFlow& flow : file_.flows) MergeFlow(flow);
    std::set<std::string> names;
    for (const WantedFlow& flow : file_.flows) names.insert(flow.name());
    for (const auto& [name, entry] : table_.flows) {
      if (!names.contains(name)) SettleOtherFlow(name, entry);
    }
    for (const auto& [name, entry] : table_.interfaces) {
      if (!spoken_.contains(name)) SettleOtherInterface(name, entry);
    }
    return std::move(merged_);
  }

 private:
  const absl::StatusOr<Device>& Locate(const v1::InterfaceSpec& spec) {
    const std::string key = spec.SerializeAsString();
    if (!devices_.contains(key)) devices_.emplace(key, machine_.locate(spec));
    return devices_.at(key);
  }

  bool SameDevice(const v1::InterfaceSpec& a, const v1::InterfaceSpec& b) {
    if (a.device() == b.device() && a.port() == b.port()) return true;
    const absl::StatusOr<Device>& one = Locate(a);
    const absl::StatusOr<Device>& other = Locate(b);
    return one.ok() && other.ok() && !one->identity.empty() &&
           (one->identity == other->identity ||
            (!one->netdev.empty() && one->netdev == other->netdev));
  }

  // An entry that has the device, and that the file has no other use for. A capture file can be
  // played twice, so one that a call added is not the file's to take.
  std::optional<std::string> HolderOf(const v1::InterfaceSpec& spec) {
    for (const auto& [name, entry] : table_.interfaces) {
      if (!spoken_.contains(name) && entry.wanted->origin != Origin::kTransient &&
          SameDevice(entry.wanted->spec, spec)) {
        return name;
      }
    }
    return std::nullopt;
  }

  void MergeInterface(const WantedInterface& interface) {
    InterfaceEdit edit = {interface.spec.name(), std::make_shared<WantedInterface>(interface)};
    const auto entry = table_.interfaces.find(edit.name);
    const bool known = entry != table_.interfaces.end();
    if (only_down_ && (!known || entry->second.up)) return;
    if (!known || (!entry->second.up && entry->second.wanted->origin == Origin::kFile)) {
      edit.name = HolderOf(interface.spec).value_or(edit.name);
      spoken_.insert(edit.name);
    }
    const auto taken = table_.interfaces.find(edit.name);
    if (taken != table_.interfaces.end() && taken->second.wanted->origin == Origin::kSaved)
      edit.why = "the file's interface replaces the saved one";
    merged_.edit.interfaces.push_back(std::move(edit));
  }

  // The choice is remembered, so that no later interface or card can draw the flows away.
  absl::StatusOr<std::string> ChooseDefault() {
    std::optional<v1::InterfaceSpec>& choice = merged_.default_interface;
    choice = memory_.default_interface;
    if (choice && choice->device().empty()) {
      if (table_.interfaces.contains(choice->name())) return choice->name();
      choice.reset();
    }
    WantedInterface implied = {.origin = Origin::kImplied};
    if (choice) {
      implied.spec = *choice;
    } else if (const absl::StatusOr<Device> port = machine_.only_port(); port.ok()) {
      choice = implied.spec = port->StableSpec();
      implied.typed_device = port->spec.device();
    } else {
      if (table_.interfaces.size() != 1) return port.status();
      const auto& [name, only] = *table_.interfaces.begin();
      if (only.wanted->origin == Origin::kFile) return port.status();
      if (only.wanted->origin == Origin::kSaved) choice.emplace().set_name(name);
      return name;
    }
    if (const std::optional<std::string> holder = HolderOf(implied.spec)) {
      choice->set_name(*holder);
      return *holder;
    }
    const std::string name = implied.spec.name();
    if (table_.interfaces.contains(name)) {
      return Refused("its port, ", implied.spec.device(), ", would be called ", name,
                     ", which is another interface; give the file an [[interface]]");
    }
    merged_.edit.interfaces.push_back({name, std::make_shared<WantedInterface>(implied)});
    return name;
  }

  void MergeFlow(const WantedFlow& declared) {
    if (declared.interface().empty() && !default_) default_ = ChooseDefault();
    const auto entry = table_.flows.find(declared.name());
    const bool known = entry != table_.flows.end();
    if (only_down_ && (!known || entry->second.up)) return;

    const auto flow = std::make_shared<WantedFlow>(declared);
    FlowEdit edit = {declared.name(), flow};
    const WantedFlow* before = nullptr;
    if (known) {
      const std::shared_ptr<const WantedFlow>& held = entry->second.wanted;
      if (held->damage.ok()) before = held.get();
      flow->replaces = held->origin == Origin::kSaved ? held : held->replaces;
      if (held->origin != Origin::kFile) edit.why = "the file's flow replaces the one of a call";
    } else if (const auto kept = memory_.flows.find(declared.name()); kept != memory_.flows.end()) {
      before = &kept->second;
    }
    flow->id = before != nullptr ? before->id : machine_.new_id(declared.name());
    edit.obstacle = NumberRules(before, *flow);
    if (declared.interface().empty()) {
      edit.obstacle.Update(default_->status());
      flow->spec.set_interface(default_->value_or(""));
    }
    merged_.edit.flows.push_back(std::move(edit));
  }

  void SettleOtherFlow(const std::string& name, const FlowEntry& entry) {
    const WantedFlow& flow = *entry.wanted;
    if (flow.origin != Origin::kFile) {
      callers_.try_emplace(flow.interface(), name);
      if (!entry.up && flow.damage.ok()) merged_.edit.flows.push_back({name, entry.wanted});
    } else if (!only_down_) {
      merged_.edit.flows.push_back(
          {name, flow.replaces,
           absl::StrCat("the configuration file no longer has a flow ", name,
                        flow.named_after_rule
                            ? ". A flow with no name is named after its first rule, so changing "
                              "that makes another flow; give it a name to keep its readers"
                            : "")});
    }
  }

  void SettleOtherInterface(const std::string& name, const InterfaceEntry& entry) {
    const WantedInterface& interface = *entry.wanted;
    const bool is_default = default_ && default_->ok() && **default_ == name;
    const bool leaves =
        interface.origin == Origin::kFile || (interface.origin == Origin::kImplied && !is_default);
    if (!leaves || only_down_) {
      if (!entry.up && interface.damage.ok() && !leaves)
        merged_.edit.interfaces.push_back({name, entry.wanted});
      return;
    }
    const auto caller = callers_.find(name);
    if (caller == callers_.end() && !is_default) {
      merged_.edit.interfaces.push_back({.name = name});
      return;
    }
    // It stays for the flows that it has, but the file's grants leave with the file's entry.
    const auto kept = std::make_shared<WantedInterface>(WantedInterface{.spec = interface.spec});
    if (const absl::StatusOr<Device>& device = Locate(interface.spec); device.ok())
      kept->spec = device->StableSpec();
    kept->spec.clear_allow_send_users();
    kept->spec.clear_allow_send_groups();
    std::string why = "the file's flows still imply it";
    kept->origin = Origin::kImplied;
    if (caller != callers_.end()) {
      why = absl::StrCat("it has left the file, and stays for flow ", caller->second,
                         " until nicctl remove-interface");
      kept->origin = IsCapture(kept->spec) ? Origin::kTransient : Origin::kSaved;
    }
    merged_.edit.interfaces.push_back(
        {.name = name, .wanted = kept, .why = why, .may_stay_down = !entry.up});
  }

  const Table& table_;
  const Declared& file_;
  const FileMemory& memory_;
  const Machine& machine_;
  const bool only_down_;
  Merged merged_;
  std::set<std::string> spoken_;                // The interfaces that the file speaks for.
  std::map<std::string, std::string> callers_;  // By interface, a flow that a call put there.
  std::map<std::string, absl::StatusOr<Device>> devices_;
  std::optional<absl::StatusOr<std::string>> default_;
};

}  // namespace

Merged Merge(const Table& table, const Declared& file, const FileMemory& memory,
             const Machine& machine, bool only_down) {
  return Merger(table, file, memory, machine, only_down).Run();
}

}  // namespace nicd
