// Answers the doubts that a port's queues raise, by reading the card's counters. It lives on the
// interface's worker.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "daemon/drivers/mlx5/loss_ledger.h"
#include "daemon/drivers/mlx5/receiver.h"

namespace nicd::mlx5 {

class Auditor {
 public:
  // `read_port_drops` gives the port's running total of packets that found no buffer.
  Auditor(EventLoop& loop, std::function<std::optional<uint64_t>()> read_port_drops)
      : loop_(loop), read_port_drops_(std::move(read_port_drops)) {}

  void Add(Mlx5Receiver& receiver);
  void Remove(Mlx5Receiver& receiver);

  // After an alarm or a repair.
  void Audit();

  // From time to time: looks for the owner of drops that no queue has had a doubt about.
  void Review();

 private:
  struct QueueState {
    uint64_t settled = 0;  // The last doubt that has been answered.
    uint64_t asked = 0;    // The last that was raised before the counters were read.
    uint64_t raised = 0;   // The last of all, just after they were read.
    bool suspect = false;  // It has raised one since the case was opened.
    bool told = false;     // It has had a gap of unknown size since then.
  };

  struct Case {
    Mlx5Receiver* receiver;
    std::vector<QueueState> queues;
    LossLedger ledger;
    uint64_t repairs = 0;
    bool open = false;
    bool unknown = false;  // The last verdict had no count.
    uint64_t received_before = 0;
    std::optional<LossLedger::Range> shortfall;
  };

  std::vector<Case*> OpenCases();
  void Examine(std::span<Case* const> cases);
  static uint64_t Receive(Case& flow, uint64_t QueueState::*doubts);
  bool OthersHaveDoubts();
  void Answer(Case& flow, bool is_only_suspect);
  void FollowUp();
  int64_t PortTotal() const {
    return port_total_ ? static_cast<int64_t>(*port_total_) : explained_;
  }

  EventLoop& loop_;
  const std::function<std::optional<uint64_t>()> read_port_drops_;
  std::map<Mlx5Receiver*, Case> cases_;
  std::optional<uint64_t> port_total_;
  int64_t explained_ = 0;  // The part of that total which readers have heard of, or never will.
  bool has_uncounted_ = false;     // Some of the rest is in gaps of unknown size.
  uint32_t distrust_reviews_ = 0;  // Another program has dropped some lately, and so may again.
  EventLoop::Handle follow_up_;
  bool follow_up_due_ = false;
  uint64_t follow_ups_ = 0;  // How often one has been set.
};

}  // namespace nicd::mlx5
