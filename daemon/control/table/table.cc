#include "daemon/control/table/table.h"

#include "base/text.h"

namespace nicd {

absl::StatusOr<const InterfaceEntry*> Table::FindInterface(const std::string& name) const {
  if (const auto found = interfaces.find(name); found != interfaces.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat("unknown interface ", Quoted(name),
                   "; nicctl list-interfaces shows them, and add-interface adds one"));
}

absl::StatusOr<const FlowEntry*> Table::FindFlow(const std::string& name) const {
  if (const auto found = flows.find(name); found != flows.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat("unknown flow ", Quoted(name), "; nicctl list-flows shows the flows"));
}

std::vector<std::string> Table::FlowsOn(const std::string& interface) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : flows) {
    if (entry.wanted->interface() == interface) names.push_back(name);
  }
  return names;
}

absl::Status IsDown(absl::string_view kind, const std::string& name, const absl::Status& trouble) {
  return absl::UnavailableError(absl::StrCat(kind, " ", name, " is down: ", trouble.message()));
}

absl::Status AlreadyAdded(const Device& device, const std::string& interface) {
  return absl::AlreadyExistsError(absl::StrCat(
      Quoted(device.spec.device()), " has already been added, as interface ", interface));
}

absl::Status TooManyFlows() {
  return Exhausted("nicd has its limit of ", kMaxFlows, " flows; remove one, or add rules to one");
}

}  // namespace nicd
