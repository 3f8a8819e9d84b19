// One poller's share of the stage: it matches and hashes the frames that the poller is offered, and
// packs those of the poller's own queues, whoever received them.
#pragma once

#include <array>
#include <span>

#include "daemon/drivers/software/classifier.h"
#include "daemon/drivers/software/frame.h"
#include "daemon/drivers/software/handoff.h"
#include "daemon/drivers/software/packer.h"
#include "daemon/drivers/software/parse.h"
#include "daemon/flow/rule.h"

namespace nicd::software {

inline constexpr size_t kLayers = 1 + kMirrorRanks;  // The owners, and each rank of mirrors.
// Each pair of a stage's sorters has a ring.
inline constexpr uint32_t kMaxSorters = 8;

// As a task, it takes what the other sorters hand it. All calls are on its poller.
class Sorter final : public Task {
 public:
  Sorter(Poller& poller, uint32_t index) : poller_(poller), index_(index) {}

  Poller& poller() const { return poller_; }

  // Delivers the frames in order. With `lossless`, which is for a stage of one sorter, it stops
  // before the first for which some reader has no room. Returns how many it has dealt with, those
  // that match nothing included. `time_shift` is added to each frame's time.
  //
  // Where there are other sorters no flow is a mirror, and the frames must fit HandoffRoom.
  size_t Offer(std::span<const Frame> frames, bool lossless, uint64_t time_shift = 0);

  // The source has dropped frames here, before anyone could match them, so every queue of the stage
  // gets a gap. HandoffRoom must have room for an empty frame.
  void ReportDrops(uint64_t frames);

  // For each queue of this sorter's own.
  void ReportLoss(shm::GapReason reason, uint64_t packets = 0);
  void End(shm::EndReason reason);

  // For frames that each take Handoff::BytesFor their length.
  uint64_t HandoffRoom();

  bool Poll() override;
  Nanos Arm() override { return 0; }  // Where there are several pollers, none sleeps.

  void SetLayers(std::span<const std::unique_ptr<Classifier>> layers);
  void SetStageQueues(uint32_t queues) { stage_queues_ = queues; }
  void Enlist(Packer& packer) { packer.sibling_ = std::exchange(packers_, &packer); }
  void Delist(Packer& packer);
  void SendTo(const Sorter& other, Handoff& handoff) {
    outgoing_[other.index_] = &handoff;
    hands_off_ = true;
  }
  void TakeFrom(const Sorter& other, Handoff& handoff) { incoming_[other.index_] = &handoff; }

 private:
  static constexpr size_t kOpenBursts = 64;

  bool Deliver(const Frame& frame, const Parsed& parsed, bool lossless, uint64_t time_shift);
  bool Prepare(Packer& packer, uint32_t length, bool lossless);
  void FinishBursts();
  void TakeDrops(uint64_t packets);

  Poller& poller_;
  const uint32_t index_;
  std::array<Classifier::View*, kLayers> layers_ = {};  // Those that have patterns.
  size_t layer_count_ = 0;
  Packer* packers_ = nullptr;  // A linked list.
  uint32_t stage_queues_ = 0;  // Of all sorters.

  // By the other sorter's index.
  std::array<Handoff*, kMaxSorters> outgoing_ = {};
  std::array<Handoff*, kMaxSorters> incoming_ = {};
  bool hands_off_ = false;

  // Bursts are open only within a call.
  std::array<Packer*, kOpenBursts> open_ = {};
  size_t open_count_ = 0;
};

}  // namespace nicd::software
