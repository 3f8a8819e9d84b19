#include "tools/nicsim/card/port.h"

#include <algorithm>
#include <utility>

namespace nicsim {

Port::Port(const Options& options, const Profile& profile, ViolationLog& violations, Clock& clock)
    : hardware_{options, profile, violations},
      clock_(clock),
      keys_(violations),
      steering_(options.newest_group_wins) {}

size_t Port::Receive(std::span<const FrameView> frames, bool lossless) {
  Stats& stats = hardware_.stats;
  if (!link_up_) {
    stats.received += frames.size();
    stats.link_drops += frames.size();
    return frames.size();
  }
  size_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    const Packet packet(frames[taken]);
    matches_.clear();
    const bool trapped = steering_.Match(packet.fields, matches_);
    ChooseQueues(packet);
    const auto has_room = [&](const Copy& copy) { return copy.queue->MakeRoom(packet); };
    if (lossless && !std::ranges::all_of(copies_, has_room)) break;
    if (!trapped) ++stats.to_kernel;
    if (trapped && matches_.back()->drop) ++stats.rule_drops;
    DeliverCopies(packet);
  }
  stats.received += taken;
  FinishCompletions();
  return taken;
}

void Port::ChooseQueues(const Packet& packet) {
  copies_.clear();
  int table = 0;
  size_t first_of_table = 0;
  for (const FlowRule* rule : matches_) {
    if (rule->drop) continue;
    if (std::exchange(table, rule->table) != rule->table) first_of_table = copies_.size();
    // Twin rules of one QP are one destination of one entry.
    const auto same_qp = [&](const Copy& copy) { return copy.destination == rule->destination; };
    if (std::any_of(copies_.begin() + first_of_table, copies_.end(), same_qp)) continue;
    const RssHash hash = rule->destination->Hash(packet);
    copies_.push_back({rule->destination, rule->destination->Select(hash), hash, rule->tag});
  }
}

void Port::DeliverCopies(const Packet& packet) {
  for (FlowRule* rule : matches_) {
    ++rule->packets;
    if (rule->counter == nullptr) continue;
    ++rule->counter->packets;
    rule->counter->bytes += packet.frame.size();
  }
  if (copies_.empty()) return;
  const Verdict verdict = Inspect(packet);
  const uint64_t tick = clock_.Read();
  for (const Copy& copy : copies_) {
    copy.queue->Deliver({packet, verdict, copy.hash, copy.tag, tick});
    if (copy.queue->state() == QueueState::kError) flushing_.insert(copy.queue);
  }
}

std::vector<Frame> Port::Step() {
  const uint64_t tick = clock_.Read();
  std::vector<Frame> sent;
  for (SendQueue* queue : send_queues_) queue->Run(tick, sent);
  if (!link_up_) {
    hardware_.stats.link_drops += sent.size();
    sent.clear();
  }
  hardware_.stats.sent += sent.size();

  matches_.clear();
  steering_.MatchSniffers(matches_);
  for (size_t i = 0; i < sent.size() && !matches_.empty(); ++i) {
    const Packet packet(sent[i]);
    ChooseQueues(packet);
    DeliverCopies(packet);
  }

  for (ReceiveQueue* queue : flushing_) queue->Flush();
  FinishCompletions();
  std::erase_if(hardware_.unread, [](CompletionQueue* cq) { return !cq->Watch(); });
  return sent;
}

bool Port::NeedsStepping() const {
  return !send_queues_.empty() || !flushing_.empty() || !hardware_.unread.empty();
}

void Port::FinishCompletions() {
  for (CompletionQueue* cq : hardware_.unfinished) cq->Finish();
  hardware_.unfinished.clear();
}

void Port::SetState(ReceiveQueue& queue, QueueState state) {
  queue.SetState(state);
  if (state == QueueState::kError) {
    flushing_.insert(&queue);
  } else {
    flushing_.erase(&queue);
  }
  FinishCompletions();
}

}  // namespace nicsim
