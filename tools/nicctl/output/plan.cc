#include "tools/nicctl/output/plan.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

std::string Outcome(const v1::Change& change, bool dry_run) {
  if (!change.error().empty())
    return absl::StrCat(dry_run ? "would fail: " : "failed: ", change.error());
  if (change.action() == "none") return "unchanged";
  const std::map<std::string, std::string> done = {{"create", "added"},
                                                   {"change", "changed in place"},
                                                   {"rebuild", "rebuilt"},
                                                   {"remove", "removed"}};
  const auto words = done.find(change.action());
  return (dry_run ? "would be " : "") + (words != done.end() ? words->second : change.action());
}

std::string Effect(const v1::Change& change, const v1::AffectedClient& client, bool dry_run) {
  const bool ends = client.effect() == "end";
  const std::string who =
      absl::StrCat(change.kind() == "flow" ? "reader " : "sender ", client.pid(), " (",
                   client.process(), ", uid ", client.uid(), ") ");
  if (change.kind() == "flow")
    return absl::StrCat(who, dry_run ? "would get " : "gets ", ends ? "END" : "a RESET");
  return absl::StrCat(who, dry_run ? "would be " : "is ",
                      ends ? "closed" : "closed, unless it reconnects");
}

}  // namespace

std::string PlanView(const v1::Plan& plan) {
  std::string text;
  const auto line = [&](const std::string& words) { text += Printable(words) + "\n"; };
  for (const v1::Change& change : plan.changes()) {
    line(absl::StrCat(change.kind(), " ", change.name(), ": ", Outcome(change, plan.dry_run())));
    for (const std::string& detail : change.details()) line("  " + detail);
    for (const v1::AffectedClient& client : change.clients())
      line("  " + Effect(change, client, plan.dry_run()));
  }
  if (plan.changes().empty()) line("nothing to change");
  for (const std::string& note : plan.notes()) line(note);
  if (plan.dry_run()) line("dry run: nothing has changed");
  return text;
}

}  // namespace nicd::ctl
