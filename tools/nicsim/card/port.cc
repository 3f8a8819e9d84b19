#include "tools/nicsim/card/port.h"

#include <linux/if_ether.h>

#include <algorithm>
#include <utility>

namespace nicsim {
namespace {

constexpr uint32_t kMarkBits = 0xffff;  // Linux's MLX5E_TC_FLOW_ID_MASK.

}  // namespace

Port::Port(Hardware hardware, Clock& clock)
    : hardware_(std::move(hardware)), clock_(clock), keys_(hardware_.violations) {}

size_t Port::Receive(std::span<const FrameView> frames, bool lossless) {
  Stats& stats = hardware_.stats;
  if (!link_up_) {
    stats.received += frames.size();
    stats.link_drops += frames.size();
    return frames.size();
  }
  size_t taken = 0;
  for (; taken < frames.size(); ++taken) {
    if (frames[taken].size() > longest_received) {
      ++stats.oversized;
      continue;
    }
    const Packet packet(frames[taken]);
    steering_.RouteReceived(packet.fields, route_);
    ChooseQueues(packet);
    const auto has_room = [&](const Copy& copy) { return copy.queue->MakeRoom(packet); };
    if (lossless && !std::ranges::all_of(copies_, has_room)) break;
    stats.to_kernel += route_.unclaimed;
    stats.marked += route_.unclaimed && (route_.last_tag & kMarkBits) != 0;
    DeliverCopies(packet);
  }
  stats.received += taken;
  return taken;
}

void Port::ChooseQueues(const Packet& packet) {
  copies_.clear();
  for (const auto& [entry, tag] : route_.hits) {
    for (const Destination* destination : entry->destinations) {
      const RssHash hash = destination->Hash(packet);
      copies_.push_back({destination->Select(hash), hash, tag,
                         destination->tunnel_offloads && packet.fields.inner_present != 0});
    }
  }
}

void Port::DeliverCopies(const Packet& packet) {
  for (const auto& [entry, tag] : route_.hits) {
    ++entry->packets;
    hardware_.stats.rule_drops += entry->drop;
    for (FlowCount* counter : entry->counters) {
      ++counter->packets;
      counter->bytes += packet.frame.size();
    }
  }
  if (copies_.empty()) return;
  const Verdict verdict = Inspect(packet);
  const uint64_t tick = clock_.Read();
  for (const Copy& copy : copies_) {
    const uint16_t flags = copy.tunnelled ? Inspect(packet.Inner()).flags : verdict.flags;
    copy.queue->Deliver({packet, {flags, verdict.raw_checksum}, copy.hash, copy.tag, tick});
  }
}

void Port::RunSendQueues(std::vector<Frame>& own, std::vector<Frame>& other) {
  const uint64_t tick = clock_.Read();
  for (SendQueue* queue : hardware_.send_queues)
    queue->Run(tick, queue->crosses_over ? other : own);
}

void Port::Transmit(std::vector<Frame>& frames) {
  Stats& stats = hardware_.stats;
  if (!link_up_) stats.link_drops += std::exchange(frames, {}).size();
  stats.oversized +=
      std::erase_if(frames, [this](const Frame& frame) { return frame.size() > longest_sent; });
  stats.sent += frames.size();
  for (Frame& frame : frames) frame.resize(std::max<size_t>(frame.size(), ETH_ZLEN));
  if (steering_.send_sniffer == nullptr) return;
  for (const Frame& frame : frames) {
    const Packet packet(frame);
    steering_.RouteSent(packet.fields, route_);
    ChooseQueues(packet);
    DeliverCopies(packet);
  }
}

void Port::Tidy() {
  for (ReceiveQueue* queue : hardware_.flushing) queue->Flush();
  FinishCompletions();
  std::erase_if(hardware_.unread, [](CompletionQueue* cq) { return !cq->Watch(); });
}

bool Port::NeedsStepping() const {
  return std::ranges::any_of(hardware_.send_queues, &SendQueue::NeedsRunning) ||
         !hardware_.flushing.empty() || !hardware_.unread.empty();
}

void Port::FinishCompletions() {
  for (CompletionQueue* cq : hardware_.unfinished) cq->Finish();
  hardware_.unfinished.clear();
}

}  // namespace nicsim
