// What a card does, in software, for sources that only hand over frames: match, hash, and pack into
// the flow's pool. Each of its pollers has a sorter, and the flows' queues are spread over those.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "daemon/drivers/driver.h"
#include "daemon/drivers/software/sorter.h"

namespace nicd::software {

// For a source that selects frames before the stage sees them. Calls come on the worker,
// and a pattern is added once for each rule that has it.
class Selector {
 public:
  virtual ~Selector() = default;
  // Whether Select would stay within the source's limits. It changes nothing.
  virtual absl::Status CheckRoom(std::span<const Pattern> patterns) const = 0;
  // All or nothing.
  virtual absl::Status Select(std::span<const Pattern> patterns) = 0;
  // Before the stage forgets them, so that frames on their way can still be delivered.
  virtual void Deselect(std::span<const Pattern> patterns) = 0;
};

class Stage {
 public:
  // It takes up to kMaxSorters pollers, of which none sleeps unless it is the only one.
  Stage(std::span<Poller* const> pollers, shm::Clock clock, std::optional<uint32_t> numa_node,
        Selector* selector = nullptr);
  ~Stage();

  // --- On the interface's worker: a driver forwards its calls of these names.

  QueuePlan Plan(const FlowOptions& options, LongestFrame longest = {}) const;
  std::unique_ptr<Receiver> Open(const FlowOptions& options, Queues queues);

  // The sorter for a source's nth queue. They take turns, from the first poller.
  absl::StatusOr<Sorter*> SorterFor(uint32_t source_queue);

  // Returns once the frames that sorters have handed to each other are in their queues.
  void Flush();

  // For every queue of every flow.
  void ReportLoss(shm::GapReason reason);

  // --- On the poller, for a stage that has only one.

  Sorter& sorter() { return *sorters_.front(); }

  // For every queue of every flow, and for flows that are added later.
  void End(shm::EndReason reason);

 private:
  friend class Sink;
  using Entries = std::array<std::vector<Classifier::Entry>, kLayers>;

  void Add(const Entries& entries);
  void Remove(const Entries& entries);
  void ListLayers();
  void CountQueues(int change);

  const shm::Clock clock_;
  const std::optional<uint32_t> numa_node_;
  Selector* const selector_;

  std::array<std::unique_ptr<Classifier>, kLayers> layers_;
  std::array<size_t, kLayers> patterns_ = {};  // Counting one again for each rule that has it.

  std::vector<std::unique_ptr<Sorter>> sorters_;
  std::vector<std::unique_ptr<Handoff>> handoffs_;
  uint32_t sources_ = 0;  // The first so many sorters can hand frames off.
  uint32_t polled_ = 0;   // The first so many are tasks of their pollers.

  uint32_t queues_ = 0;
  std::optional<shm::EndReason> ended_;
};

}  // namespace nicd::software
