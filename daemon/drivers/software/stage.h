// What a card does, in software, for sources that only hand over frames: match, hash, and pack into
// the flow's pool. One poller serves the interface and all its flows' queues.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "daemon/drivers/driver.h"
#include "daemon/drivers/software/classifier.h"
#include "daemon/drivers/software/packer.h"
#include "daemon/drivers/software/parse.h"

namespace nicd::software {

struct Frame {
  const uint8_t* data;
  uint64_t nanoseconds;
  uint32_t length;
  uint16_t flags;  // kTimeValid and kTruncated, as they apply.
};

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
  Stage(Poller& poller, shm::Clock clock, std::optional<uint32_t> numa_node,
        Selector* selector = nullptr);

  // --- On the interface's worker: a driver forwards its calls of these names.

  QueuePlan Plan(const FlowOptions& options) const;
  std::unique_ptr<Receiver> Open(const FlowOptions& options, Queues queues);

  // --- On the poller.

  // Delivers the frames in order. With `lossless` it stops before the first for which some reader
  // has no room. Returns how many it has dealt with, those that match nothing included.
  // `time_shift` is added to each frame's time.
  size_t Offer(std::span<const Frame> frames, bool lossless, uint64_t time_shift = 0);

  // For every queue of every flow. End also holds for flows that are added later.
  void ReportLoss(shm::GapReason reason);
  void End(shm::EndReason reason);

 private:
  friend class Sink;
  static constexpr size_t kLayers = 1 + kMirrorRanks;  // The owners, and each rank of mirrors.
  static constexpr size_t kOpenBursts = 64;
  using Entries = std::array<std::vector<Classifier::Entry>, kLayers>;

  bool Deliver(const Frame& frame, const Parsed& parsed, bool lossless, uint64_t time_shift);
  bool Prepare(Packer& packer, uint32_t length, bool lossless);
  void FinishBursts();
  void Add(const Entries& entries);
  void Remove(const Entries& entries);
  void ListLayers();

  Poller& poller_;
  const shm::Clock clock_;
  const std::optional<uint32_t> numa_node_;
  Selector* const selector_;

  std::array<std::unique_ptr<Classifier>, kLayers> layers_;
  std::array<size_t, kLayers> patterns_ = {};  // Counting one again for each rule that has it.
  std::array<Classifier*, kLayers> used_layers_ = {};
  size_t used_layer_count_ = 0;

  // Bursts are open only within Offer.
  std::array<Packer*, kOpenBursts> open_ = {};
  size_t open_count_ = 0;

  Sink* sinks_ = nullptr;  // A linked list.
  std::optional<shm::EndReason> ended_;
};

}  // namespace nicd::software
