// An on-demand flow's envelope, who has subscribed to what, and the rules that follow from both. It
// lives on the interface's worker.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <set>
#include <span>

#include "daemon/control/live/selection.h"

namespace nicd {

class Subscriptions {
 public:
  // For each user of a flow. A rule costs its groups or its patterns, whichever are more.
  static constexpr uint64_t kMaxCostPerUser = 4096;
  // Each mask slows every packet of a software interface, and a card has room for few.
  static constexpr size_t kMaxMasksPerUser = 64;

  struct Steering {
    std::function<absl::Status(std::span<const Rule>)> install;  // All or nothing.
    std::function<void(std::span<const Rule>)> remove;
  };
  struct Subscriber {
    uint64_t id;
    uid_t uid;
  };

  explicit Subscriptions(Steering steering) : steering_(std::move(steering)) {}

  // These two change the envelope. Subscriptions outlive it, so that a change can be undone.
  absl::Status Widen(std::span<const Rule> envelope);
  void Narrow(std::span<const Rule> envelope);
  // A subscription for each subscriber that has one outside the envelope.
  std::map<uint64_t, std::string> Stranded() const;

  // All or nothing. Adding one that is there changes nothing.
  absl::Status Add(Subscriber subscriber, const Selection& selection);
  absl::Status Remove(uint64_t subscriber, const Selection& selection);
  void RemoveAll(uint64_t subscriber);

 private:
  struct Steered {
    Rule rule;
    uint32_t holds = 0;
    bool installed = false;
  };
  using Rules = std::map<std::string, Steered>;  // By what they match and do.
  struct Hold {
    uint32_t envelope_id;
    size_t part;
    Rules::iterator steered;
  };
  struct Subscription {
    Selection selection;
    uid_t uid;
    std::vector<Hold> holds;
  };
  struct Account {
    std::map<uint32_t, uint32_t> holds;  // By rule.
    std::map<std::string, uint32_t> masks;
    uint64_t cost = 0;
  };

  static bool IsCovered(const Subscription& subscription);
  absl::Status TakeHolds(Subscription& subscription, const Rule& envelope);
  void DropHolds(Subscription& subscription, const std::function<bool(const Hold&)>& which);
  void Charge(uid_t uid, const Rule& rule, int change);
  uint32_t NextId();
  absl::Status InstallHeld();
  void RemoveUnheld();

  const Steering steering_;
  std::map<uint32_t, Rule> envelope_;
  std::map<uint64_t, std::map<shm::Selection, Subscription>> subscribers_;
  std::map<uid_t, Account> accounts_;
  Rules rules_;
  std::set<std::string> changed_;  // Rules that have got their first hold, or lost their last.
  std::set<uint32_t> ids_;
  uint32_t last_id_ = 0;
};

}  // namespace nicd
