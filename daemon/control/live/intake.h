// A flow's side in its driver: the receiver, the rules and the multicast joins. It lives on the
// interface's worker.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "daemon/control/live/queue_set.h"
#include "daemon/control/live/subscriptions.h"
#include "daemon/control/live/threads.h"

namespace nicd {

class Intake {
 public:
  struct Reading {
    absl::Status health;
    std::vector<std::string> notes;
    std::optional<uint64_t> matched;
    std::shared_ptr<const JoinList> joins;  // May be null.
  };

  // It keeps its rules while it is not running, as a flow that a client backs often is not.
  Intake(Driver& driver, FlowOptions options);
  Intake(const Intake&) = delete;

  // All or nothing, as AddRules and SetHashing are.
  absl::Status Start(std::shared_ptr<QueueSet> queues);
  // Into a client's memory, a part for each queue. The intake alone owns the result.
  absl::StatusOr<std::weak_ptr<QueueSet>> StartInto(shm::Fd dmabuf, uint64_t offset,
                                                    uint64_t bytes);
  // Nothing writes to the pools afterwards.
  void Stop();
  // Stops for good, and so lets the driver go.
  void Close();

  // In an on-demand flow, these change the envelope.
  absl::Status AddRules(std::span<const Rule> rules);
  void RemoveRules(std::span<const Rule> rules);
  // For rules that were removed a moment ago. If they cannot be had again, the flow shows as down.
  absl::Status RestoreRules(std::span<const Rule> rules);
  absl::Status SetHashing(Hashing hashing);

  // Null unless the flow is on demand and running.
  Subscriptions* subscriptions() {
    return receiver_ && subscriptions_ ? &*subscriptions_ : nullptr;
  }

  // Tells the readers that packets may have gone elsewhere for a moment.
  void ReportInterruption();

  // With 0, the joins stay as they were last read.
  void ReadState(size_t most_joins);
  void ReadCounters();
  Reading reading() const { return reading_.Get(); }  // On any thread.

 private:
  std::vector<Rule> AllRules() const;
  absl::Status Install(std::span<const Rule> rules);
  absl::Status Steer(std::span<const Rule> rules);
  void Unsteer(std::span<const Rule> rules);

  Driver& driver_;
  FlowOptions options_;
  std::map<uint32_t, Rule> rules_;  // Those that steer.
  std::optional<Subscriptions> subscriptions_;
  std::shared_ptr<QueueSet> queues_;
  std::unique_ptr<Receiver> receiver_;  // Null unless it is running.
  bool closed_ = false;
  absl::Status lost_rules_;
  Latest<Reading> reading_;
};

}  // namespace nicd
