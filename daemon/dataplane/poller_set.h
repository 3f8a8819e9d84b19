// The daemon's pollers, and the placing of queues on them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/dataplane/poller.h"

namespace nicd {

// "2,4-7". The cores are distinct and in the order given.
absl::StatusOr<std::vector<uint32_t>> ParseCores(absl::string_view list);

std::optional<uint32_t> NumaNodeOfCore(uint32_t core);

// A poller for each of so many queues, in rotation from the least loaded.
std::vector<Poller*> Rotate(std::span<Poller* const> pollers, uint32_t queues);

class PollerSet {
 public:
  using NodeOfCore = absl::FunctionRef<std::optional<uint32_t>(uint32_t)>;

  // A spinning poller for each core; with no cores, one that sleeps when idle.
  static absl::StatusOr<PollerSet> Create(std::span<const uint32_t> cores,
                                          NodeOfCore node_of_core = NumaNodeOfCore);
  absl::Status Start();

  // A poller for each of a flow's queues: those on `numa_node` if there are any, in rotation from
  // the least loaded.
  std::vector<Poller*> Place(uint32_t queues, std::optional<uint32_t> numa_node) const;

  // Waits until every counter page is up to date. Fails for a poller that is stuck.
  absl::Status RefreshCounters() const;

  std::span<const std::unique_ptr<Poller>> all() const { return pollers_; }

 private:
  std::vector<std::unique_ptr<Poller>> pollers_;
  std::vector<std::optional<uint32_t>> nodes_;  // By poller id.
};

}  // namespace nicd
