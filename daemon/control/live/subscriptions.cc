#include "daemon/control/live/subscriptions.h"

#include <algorithm>

#include "daemon/control/spec.h"
#include "daemon/flow/pattern.h"

namespace nicd {
namespace {

std::string KeyOf(const Rule& rule) {
  return absl::StrCat(ToString(rule.match), "/", rule.join, "/", rule.rank.value_or(0), "/",
                      rule.queue.value_or(0xff));
}

uint64_t CostOf(const Rule& rule) {
  const uint64_t groups = rule.join ? uint64_t{1} << std::min(rule.match.dst->host_bits(), 32U) : 0;
  return std::max<uint64_t>(groups, CountPatterns(rule.match));
}

template <typename Map>
void Count(Map& counts, const typename Map::key_type& key, int change) {
  if ((counts[key] += change) == 0) counts.erase(key);
}

}  // namespace

bool Subscriptions::IsCovered(const Subscription& subscription) {
  std::set<size_t> parts;
  for (const Hold& hold : subscription.holds) parts.insert(hold.part);
  return parts.size() == subscription.selection.parts.size();
}

uint32_t Subscriptions::NextId() {
  do {
    last_id_ = last_id_ % kMaxRuleId + 1;
  } while (!ids_.insert(last_id_).second);
  return last_id_;
}

// Several readers of one user pay for a rule once.
void Subscriptions::Charge(uid_t uid, const Rule& rule, int change) {
  Account& account = accounts_[uid];
  const bool had = account.holds.contains(rule.id);
  Count(account.holds, rule.id, change);
  if (had == account.holds.contains(rule.id)) return;
  account.cost += change * static_cast<int64_t>(CostOf(rule));
  Match chosen = rule.match;
  chosen.src_ports = {};  // Those are the envelope's.
  for (const Pattern& pattern : Expand(chosen))
    Count(account.masks, {reinterpret_cast<const char*>(&pattern.mask), sizeof pattern.mask},
          change);
  if (account.holds.empty()) accounts_.erase(uid);
}

// After a failure, the caller drops what was taken.
absl::Status Subscriptions::TakeHolds(Subscription& subscription, const Rule& envelope) {
  for (size_t part = 0; part < subscription.selection.parts.size(); ++part) {
    const std::optional<Rule> rule = subscription.selection.Within(envelope, part);
    if (!rule) continue;
    const auto [steered, fresh] = rules_.try_emplace(KeyOf(*rule), Steered{*rule});
    if (fresh) steered->second.rule.id = NextId();
    if (steered->second.holds++ == 0) changed_.insert(steered->first);
    subscription.holds.push_back({envelope.id, part, steered});
    Charge(subscription.uid, steered->second.rule, +1);

    const Account& account = accounts_.at(subscription.uid);
    if (account.cost > kMaxCostPerUser) {
      return Exhausted("uid ", subscription.uid, " would pass its limit of ", kMaxCostPerUser,
                       " groups and ports; subscribe to less, or drop others");
    }
    if (account.masks.size() > kMaxMasksPerUser) {
      return Exhausted("uid ", subscription.uid, " would pass its limit of ", kMaxMasksPerUser,
                       " sizes of prefix and port range; subscribe to single groups and ports");
    }
    if (fresh && rules_.size() > kMaxRulesPerFlow)
      return Exhausted("its subscriptions have their limit of ", kMaxRulesPerFlow, " rules");
  }
  return absl::OkStatus();
}

void Subscriptions::DropHolds(Subscription& subscription,
                              const std::function<bool(const Hold&)>& which) {
  const auto dropped = std::ranges::partition(subscription.holds, std::not_fn(which));
  for (const Hold& hold : dropped) {
    Charge(subscription.uid, hold.steered->second.rule, -1);
    if (--hold.steered->second.holds == 0) changed_.insert(hold.steered->first);
  }
  subscription.holds.erase(dropped.begin(), dropped.end());
}

absl::Status Subscriptions::InstallHeld() {
  std::vector<Rule> rules;
  for (const std::string& key : changed_) {
    const Steered& steered = rules_.at(key);
    if (steered.holds > 0 && !steered.installed) rules.push_back(steered.rule);
  }
  if (!rules.empty()) NICD_RETURN_IF_ERROR(steering_.install(rules));
  for (const Rule& rule : rules) rules_.at(KeyOf(rule)).installed = true;
  return absl::OkStatus();
}

void Subscriptions::RemoveUnheld() {
  std::vector<Rule> rules;
  for (const std::string& key : std::exchange(changed_, {})) {
    const Steered& steered = rules_.at(key);
    if (steered.holds > 0) continue;
    if (steered.installed) rules.push_back(steered.rule);
    ids_.erase(steered.rule.id);
    rules_.erase(key);
  }
  if (!rules.empty()) steering_.remove(rules);
}

absl::Status Subscriptions::Widen(std::span<const Rule> envelope) {
  for (const Rule& rule : envelope) envelope_.emplace(rule.id, rule);
  for (auto& [id, subscriptions] : subscribers_) {
    for (auto& [key, subscription] : subscriptions) {
      for (const Rule& rule : envelope) {
        // A user's limit must not stop an administrator's change.
        if (!TakeHolds(subscription, rule).ok())
          DropHolds(subscription, [&](const Hold& hold) { return hold.envelope_id == rule.id; });
      }
    }
  }
  absl::Status status = InstallHeld();
  status.ok() ? RemoveUnheld() : Narrow(envelope);
  return status;
}

void Subscriptions::Narrow(std::span<const Rule> envelope) {
  for (const Rule& rule : envelope) envelope_.erase(rule.id);
  for (auto& [id, subscriptions] : subscribers_) {
    for (auto& [key, subscription] : subscriptions)
      DropHolds(subscription,
                [this](const Hold& hold) { return !envelope_.contains(hold.envelope_id); });
  }
  RemoveUnheld();
}

std::map<uint64_t, std::string> Subscriptions::Stranded() const {
  std::map<uint64_t, std::string> stranded;
  for (const auto& [id, subscriptions] : subscribers_) {
    for (const auto& [key, subscription] : subscriptions) {
      if (!IsCovered(subscription)) stranded.emplace(id, subscription.selection.ToString());
    }
  }
  return stranded;
}

absl::Status Subscriptions::Add(Subscriber subscriber, const Selection& selection) {
  auto& subscriptions = subscribers_[subscriber.id];
  if (subscriptions.contains(selection.ToWire())) return absl::OkStatus();
  if (subscriptions.size() == shm::kMaxSubscriptionsPerReader)
    return Exhausted("a reader can have ", shm::kMaxSubscriptionsPerReader,
                     " subscriptions; drop others");
  Subscription subscription = {selection, subscriber.uid};
  absl::Status status;
  for (auto rule = envelope_.begin(); status.ok() && rule != envelope_.end(); ++rule)
    status = TakeHolds(subscription, rule->second);
  if (status.ok() && !IsCovered(subscription))
    status = absl::PermissionDeniedError(
        "it is outside the flow's rules, which nicctl list-flows shows");
  if (status.ok()) status = InstallHeld();
  if (status.ok()) {
    subscriptions.emplace(selection.ToWire(), std::move(subscription));
  } else {
    DropHolds(subscription, [](const Hold&) { return true; });
  }
  RemoveUnheld();
  return status;
}

absl::Status Subscriptions::Remove(uint64_t subscriber, const Selection& selection) {
  auto node = subscribers_[subscriber].extract(selection.ToWire());
  if (!node) return Invalid("this reader has no such subscription");
  DropHolds(node.mapped(), [](const Hold&) { return true; });
  RemoveUnheld();
  return absl::OkStatus();
}

void Subscriptions::RemoveAll(uint64_t subscriber) {
  for (auto& [key, subscription] : subscribers_[subscriber])
    DropHolds(subscription, [](const Hold&) { return true; });
  subscribers_.erase(subscriber);
  RemoveUnheld();
}

}  // namespace nicd
