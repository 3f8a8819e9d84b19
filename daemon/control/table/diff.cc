#include "daemon/control/table/diff.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/settings.h"

namespace nicd {
namespace {

constexpr size_t kMostListed = 8;

void Compare(std::span<const Setting> settings, const google::protobuf::Message& a,
             const google::protobuf::Message& b, Difference& difference) {
  for (const Setting& setting : settings) {
    if (setting.effect == Setting::kSeeDiff ||
        (setting.IsSet(a) == setting.IsSet(b) && setting.Get(a) == setting.Get(b)))
      continue;
    difference.Add(setting.effect == Setting::kRebuilds ? Action::kRebuild : Action::kChange,
                   absl::StrCat(setting.key, " ", setting.Show(a), " -> ", setting.Show(b)));
  }
}

void Compare(const char* key, const std::string& a, const std::string& b, Difference& difference) {
  if (a != b) difference.Add(Action::kChange, absl::StrCat(key, " ", a, " -> ", b));
}

void List(absl::string_view verb, std::vector<std::string> items, size_t count,
          Difference& difference) {
  if (count == 0) return;
  items.resize(std::min(items.size(), kMostListed));
  if (count > items.size()) items.push_back(absl::StrCat("and ", count - items.size(), " more"));
  difference.Add(Action::kChange, absl::StrCat(verb, " ", absl::StrJoin(items, ", ")));
}

void CompareNames(absl::string_view kind, const Grant::List& a, const Grant::List& b,
                  Difference& difference) {
  const auto list = [&](const char* verb, const Grant::List& names, const Grant::List& but) {
    const std::set<std::string> others(but.begin(), but.end());
    std::vector<std::string> only;
    std::ranges::copy_if(names, std::back_inserter(only),
                         [&](const std::string& name) { return !others.contains(name); });
    List(absl::StrCat(verb, " ", kind), only, only.size(), difference);
  };
  list("allow", b, a);
  list("revoke", a, b);
}

void ListRules(absl::string_view verb, const std::vector<Rule>& rules, Difference& difference) {
  std::vector<std::string> items;
  for (size_t i = 0; i < std::min(rules.size(), kMostListed); ++i)
    items.push_back(absl::StrCat(rules[i].id, " (", ToString(rules[i].match), ")"));
  List(verb, items, rules.size(), difference);
}

void CompareHashes(const WantedFlow& running, const WantedFlow& wanted, Difference& difference) {
  const Hashing a = running.hashing();
  const Hashing b = wanted.hashing();
  // A card cannot change a mirror's hash while it runs. A call is told so by the driver, but the
  // file has no other way to ask for a rebuild.
  const bool rebuilds = a.legacy() != b.legacy() || a.inner != b.inner ||
                        (wanted.spec.mirror() && wanted.origin == Origin::kFile);
  const auto add = [&](const auto&... parts) {
    difference.Add(rebuilds ? Action::kRebuild : Action::kChange, absl::StrCat("hash ", parts...));
  };
  if (a.kind != b.kind) add(Name(a.kind), " -> ", Name(b.kind));
  if (a.ports != b.ports) add(b.ports ? "on addresses and ports" : "on addresses alone");
  if (a.inner != b.inner) add(b.inner ? "inside tunnels" : "on outer headers");
  const bool respelt = running.spec.hash() != wanted.spec.hash() ||
                       running.spec.hash_inner() != wanted.spec.hash_inner();
  if (respelt && difference.details.empty())
    difference.Add(Action::kChange, "hash settings, with no effect on this flow");
}

template <typename Wanted>
void CompareTheRest(const Wanted& a, const Wanted& b, Difference& difference) {
  if (difference.details.empty() && a.grant != b.grant)
    difference.Add(Action::kChange, "an allowed name has another number now");
  if (a.origin != b.origin) difference.action = std::max(difference.action, Action::kChange);
}

void CompareHardware(const v1::InterfaceSpec& a, const v1::InterfaceSpec& b,
                     Difference& difference) {
  Compare("device", a.device(), b.device(), difference);
  Compare(InterfaceSettings(), a, b, difference);
}

}  // namespace

const char* Name(Action action) {
  constexpr std::array kNames = {"none", "change", "create", "rebuild", "remove"};
  return kNames[static_cast<size_t>(action)];
}

void Difference::Add(Action needed, std::string detail) {
  action = std::max(action, needed);
  details.push_back(std::move(detail));
}

Difference Diff(const WantedFlow& running, const WantedFlow& wanted) {
  using Spec = v1::FlowSpec;
  Spec a = running.spec;
  Spec b = wanted.spec;
  CompleteSpec(a).IgnoreError();
  CompleteSpec(b).IgnoreError();
  Difference difference;
  Compare(FlowSettings(), a, b, difference);
  CompareNames("user", a.allow_users(), b.allow_users(), difference);
  CompareNames("group", a.allow_groups(), b.allow_groups(), difference);
  ListRules("add rule", RulesOnlyIn(wanted, running), difference);
  ListRules("remove rule", RulesOnlyIn(running, wanted), difference);
  if (a.queues() == b.queues()) CompareHashes(running, wanted, difference);
  CompareTheRest(running, wanted, difference);
  return difference;
}

Difference Diff(const WantedInterface& running, const WantedInterface& wanted) {
  const v1::InterfaceSpec& a = running.spec;
  const v1::InterfaceSpec& b = wanted.spec;
  Difference difference;
  Compare("name", a.name(), b.name(), difference);
  CompareHardware(a, b, difference);
  CompareNames("sending user", a.allow_send_users(), b.allow_send_users(), difference);
  CompareNames("sending group", a.allow_send_groups(), b.allow_send_groups(), difference);
  CompareTheRest(running, wanted, difference);
  return difference;
}

bool SameHardware(const v1::InterfaceSpec& a, const v1::InterfaceSpec& b) {
  Difference difference;
  CompareHardware(a, b, difference);
  return difference.action == Action::kNone;
}

}  // namespace nicd
