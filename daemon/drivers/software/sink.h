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
  absl::Status SetHashPorts(bool hash_ports) override;
  std::optional<uint64_t> Matched() override;
  absl::Status Health() const override { return absl::OkStatus(); }

  // --- On a poller.

  struct Route {
    Packer* packer;
    uint32_t sorter;  // Whose poller has the packer.
  };

  bool hash_ports() const { return hash_ports_; }
  Route RouteFor(uint32_t hash) const {
    return routes_[queue_count_ == 1 ? 0 : QueueOfHash(hash, queue_count_)];
  }

 private:
  using Entries = Stage::Entries;

  Entries EntriesOf(std::span<const Rule> rules);
  static std::vector<Pattern> PatternsOf(const Entries& entries);
  void Remove(std::span<const Rule> rules);

  std::atomic<bool> hash_ports_;
  const uint32_t queue_count_;
  std::vector<Packer> packers_;
  std::vector<Route> routes_;  // By queue.
  Stage& stage_;
  std::map<uint32_t, Rule> rules_;
};

}  // namespace nicd::software
