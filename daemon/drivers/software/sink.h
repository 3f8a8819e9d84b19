// One flow in the software stage.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "daemon/drivers/software/stage.h"

namespace nicd::software {

inline constexpr uint32_t kDefaultStrideBytes = 64;  // A copy can pack frames line by line.

class Sink final : public Receiver {
 public:
  Sink(Stage& stage, const FlowOptions& options, Queues queues);
  ~Sink() override;

  absl::Status AddRules(std::span<const Rule> rules) override;
  void RemoveRules(std::span<const uint32_t> ids) override;
  absl::Status SetHashing(Hashing hashing) override;
  std::optional<uint64_t> Matched() override;
  absl::Status Health() const override { return absl::OkStatus(); }
  std::vector<std::string> Notes() const override;

  // --- On a poller.

  struct Route {
    Packer* packer;
    uint32_t sorter;  // Whose poller has the packer.
  };

  Hashing hashing() const { return hashing_.load(std::memory_order_relaxed); }

  // A target's mark is its rule's id and, above that, one more than the queue that it is pinned to.
  static uint32_t RuleOf(uint32_t mark) { return mark & kMaxRuleId; }
  Route RouteFor(uint32_t mark, uint32_t hash) const {
    if (queue_count_ == 1) return routes_[0];
    return routes_[mark > kMaxRuleId ? mark / kPinUnit - 1 : table_[hash % kRssTableEntries]];
  }

 private:
  static constexpr uint32_t kPinUnit = kMaxRuleId + 1;

  using Entries = Stage::Entries;

  Entries EntriesOf(std::span<const Rule> rules);
  static std::vector<Pattern> PatternsOf(const Entries& entries);
  void Remove(std::span<const Rule> rules);

  std::atomic<Hashing> hashing_;
  const uint32_t queue_count_;
  std::vector<Packer> packers_;
  std::vector<Route> routes_;  // By queue.
  const RssTable table_;
  Stage& stage_;
  std::map<uint32_t, Rule> rules_;
};

}  // namespace nicd::software
