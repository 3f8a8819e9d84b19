#include "daemon/drivers/mlx5/auditor.h"

#include <algorithm>

namespace nicd::mlx5 {
namespace {

// Linux serves a port's counters from a copy for 10 ms and a tick, so a case stays open for longer.
constexpr Nanos kFollowUp = 25 * kMillisecond;

// To be sure that no other flow has lost packets, each must be brought up to date.
constexpr size_t kMostFlowsToRuleOut = 32;

constexpr uint32_t kDistrustReviews = 60;  // About a minute.

}  // namespace

void Auditor::Add(Mlx5Receiver& receiver) {
  cases_.emplace(&receiver, Case{&receiver, std::vector<QueueState>(receiver.queues().size())});
}

void Auditor::Remove(Mlx5Receiver& receiver) {
  const auto found = cases_.find(&receiver);
  if (found == cases_.end()) return;
  receiver.CatchUp();
  if (found->second.open || receiver.IsDoubtful()) {
    Audit();
    has_uncounted_ = true;  // The port's counter may have yet to show the last of its drops.
  }
  cases_.erase(found);
}

// Drains the flow's CQs, and notes each queue's last doubt. Returns all that the flow has received.
uint64_t Auditor::Receive(Case& flow, uint64_t QueueState::*doubts) {
  flow.receiver->CatchUp();
  uint64_t received = 0;
  for (size_t i = 0; i < flow.queues.size(); ++i) {
    Queue& queue = *flow.receiver->queues()[i];
    queue.poller().Run([&] {
      received += queue.received();
      flow.queues[i].*doubts = queue.doubts();
    });
  }
  return received;
}

// What had matched when the counter was read, and was not lost, is received by the second count.
void Auditor::Examine(std::span<Case* const> cases) {
  for (Case* flow : cases) flow->received_before = Receive(*flow, &QueueState::asked);
  port_total_ = read_port_drops_();
  for (Case* flow : cases) {
    const std::optional<uint64_t> matched = flow->receiver->Matched();
    const uint64_t received = Receive(*flow, &QueueState::raised);
    for (QueueState& queue : flow->queues) queue.suspect |= queue.raised != queue.settled;
    flow->shortfall.reset();
    if (!matched) continue;
    // With delay drop, a packet that has matched may still be waiting in the card.
    const bool may_wait = flow->receiver->delays_drops() && received != flow->received_before;
    flow->shortfall = {may_wait ? 0 : static_cast<int64_t>(*matched - received),
                       static_cast<int64_t>(*matched - flow->received_before)};
  }
}

std::vector<Auditor::Case*> Auditor::OpenCases() {
  std::vector<Case*> open;
  for (auto& [receiver, flow] : cases_) {
    flow.open |= receiver->IsDoubtful() || flow.repairs != receiver->repairs();
    if (!flow.open) continue;
    receiver->ClearDoubtful();
    open.push_back(&flow);
  }
  return open;
}

void Auditor::Audit() {
  std::vector<Case*> open;
  bool others_are_clear = false;
  // If another flow turns out to have doubts too, the port's drops may be its own.
  for (int tries = 0; tries < 2 && !others_are_clear; ++tries) {
    open = OpenCases();
    if (open.empty()) return;
    Examine(open);
    if (cases_.size() > kMostFlowsToRuleOut) break;
    others_are_clear = !OthersHaveDoubts();
  }

  // Flows at rest go first: what they have lost is exact, and so cannot be a busy one's.
  const auto busy = std::ranges::partition(open, [](const Case* flow) {
    return flow->shortfall && flow->ledger.CanCount(*flow->shortfall);
  });
  const bool only_one = busy.size() == 1 && distrust_reviews_ == 0 && others_are_clear;
  for (Case* flow : open) Answer(*flow, only_one && flow == busy.front() && !has_uncounted_);
  // Whoever the port's other drops concern has been told, so the next doubt starts afresh.
  if (!others_are_clear || PortTotal() <= explained_) return;
  explained_ = PortTotal();
  if (!has_uncounted_) distrust_reviews_ = kDistrustReviews;
}

// Of the flows whose cases are not open.
bool Auditor::OthersHaveDoubts() {
  for (auto& [receiver, flow] : cases_) {
    if (flow.open) continue;
    receiver->CatchUp();
    if (receiver->IsDoubtful()) return true;
  }
  return false;
}

void Auditor::Answer(Case& flow, bool is_only_suspect) {
  const auto is_waiting = [](const QueueState& queue) { return queue.raised != queue.settled; };
  const bool has_doubts = std::ranges::any_of(flow.queues, is_waiting);
  if (has_doubts || !follow_up_due_) {
    follow_up_due_ = true;
    ++follow_ups_;
    follow_up_ = loop_.After(kFollowUp, [this] { FollowUp(); });
  }

  // Readers have heard of an outage, and of the tail of a loss of unknown size, already.
  const uint64_t repairs = flow.receiver->repairs();
  const bool was_repaired = std::exchange(flow.repairs, repairs) != repairs;
  if (was_repaired || !flow.receiver->IsWhole() || (flow.unknown && !has_doubts)) {
    if (flow.shortfall) flow.ledger.WriteOff(*flow.shortfall);
    flow.shortfall.reset();
    has_uncounted_ = true;
    if (!has_doubts) return;
  }
  const auto suspects = std::ranges::count(flow.queues, true, &QueueState::suspect);
  if (suspects == 0) return;
  std::optional<int64_t> port_drops;
  if (port_total_) port_drops = PortTotal() - explained_;
  std::optional<uint64_t> lost = flow.ledger.Judge({flow.shortfall, port_drops, is_only_suspect});
  explained_ += static_cast<int64_t>(lost.value_or(0));
  has_uncounted_ |= !lost;
  if (suspects > 1 && lost != 0) lost.reset();  // The card counts by flow, not by queue.
  flow.unknown = !lost;

  for (size_t i = 0; i < flow.queues.size(); ++i) {
    QueueState& state = flow.queues[i];
    // A queue whose doubts were answered by an old reading of the port may be the one that lost.
    const bool needs_no_more = !lost && has_doubts && !is_waiting(state) && state.told;
    if (!state.suspect || needs_no_more) continue;
    state.told |= !lost;
    state.settled = state.asked;
    Queue& queue = *flow.receiver->queues()[i];
    queue.poller().Run([&] { queue.SettleDoubts(state.asked, lost); });
  }
}

// Closes the cases, unless there is a new doubt.
void Auditor::FollowUp() {
  const uint64_t before = follow_ups_;
  Audit();
  // Drops that are left over may be those of a flow whose poller has yet to come to them.
  if (follow_ups_ == before && PortTotal() != explained_ && OthersHaveDoubts()) Audit();
  if (follow_ups_ != before) return;
  explained_ = PortTotal();
  for (auto& [receiver, flow] : cases_) {
    if (flow.open && flow.shortfall) flow.ledger.Narrow(*flow.shortfall);
    flow.open = flow.unknown = false;
    for (QueueState& queue : flow.queues) queue.suspect = queue.told = false;
  }
  follow_up_due_ = has_uncounted_ = false;
}

void Auditor::Review() {
  distrust_reviews_ -= std::min(distrust_reviews_, 1U);
  if (follow_up_due_) return;  // That reads the counter too, and so notes when it wraps.
  port_total_ = read_port_drops_();
  if (PortTotal() == explained_) return;
  std::vector<Case*> all;
  for (auto& [receiver, flow] : cases_) all.push_back(&flow);
  Examine(all);
  bool anyone = false;
  for (Case* flow : all) {
    if (flow->receiver->IsWhole() && flow->shortfall && flow->ledger.ProvesLoss(*flow->shortfall) &&
        std::ranges::none_of(flow->queues, &QueueState::suspect)) {
      for (QueueState& queue : flow->queues) queue.suspect = true;
    }
    anyone |= flow->open = std::ranges::any_of(flow->queues, &QueueState::suspect);
  }
  if (anyone) return Audit();
  explained_ = PortTotal();
  distrust_reviews_ = kDistrustReviews;
}

}  // namespace nicd::mlx5
