// Flow's counters. Each queue's are read on its poller in one go, so they always add up.
#include "daemon/control/flow.h"

namespace nicd {

v1::QueueStats Flow::StatsOfQueue(uint32_t index) {
  struct Row {
    uint64_t id;
    const Peer& peer;
    const Subscription& lane;
    ReaderCounters counters;
  };
  std::vector<Row> rows;
  for (const auto& [id, attachment] : attachments_) {
    const auto lane = attachment->lanes.find(index);
    if (lane != attachment->lanes.end() && lane->second->reader() != nullptr) {
      rows.push_back({id, attachment->peer, *lane->second, {}});
    }
  }
  Queue& queue = *queues_[index];
  QueueCounters counters;
  queue.poller().Run([&] {
    counters = queue.Audit();
    for (Row& row : rows) row.counters = row.lane.reader()->counters();
  });

  v1::QueueStats stats;
  stats.set_queue(index);
  stats.set_poller(queue.poller().id());
  stats.set_received_packets(counters.received);
  stats.set_received_bytes(counters.bytes);
  stats.set_dropped_error_packets(counters.errors);
  stats.set_unread_packets(counters.unread);
  stats.set_resets(counters.resets);
  stats.set_detached_readers(counters.detached);
  stats.set_block_bytes(queue.pool().block_bytes());
  stats.set_total_blocks(queue.pool().blocks());
  stats.set_free_blocks(counters.free_blocks);
  stats.set_driver_blocks(queue.shape().driver_blocks);
  stats.set_unreserved_blocks(queue.unreserved_blocks());
  for (const Row& row : rows) {
    const auto dropped = [&](shm::GapReason reason) {
      return row.counters.dropped[static_cast<size_t>(reason)];
    };
    v1::ReaderStats& reader = *stats.add_readers();
    reader.set_id(row.id);
    reader.set_pid(row.peer.pid);
    reader.set_uid(row.peer.uid);
    reader.set_process(row.peer.process);
    reader.set_delivered_packets(row.counters.delivered);
    reader.set_dropped_ring_packets(dropped(shm::GapReason::kRingFull));
    reader.set_dropped_quota_packets(dropped(shm::GapReason::kQuota));
    reader.set_dropped_error_packets(dropped(shm::GapReason::kReceiveError));
    reader.set_lag_descriptors(row.counters.lag);
    reader.set_ring_entries(row.lane.ring_entries());
    reader.set_held_blocks(row.counters.held_blocks);
    reader.set_quota_blocks(row.lane.quota_blocks());
    reader.set_wakeups(row.counters.wakeups);
  }
  return stats;
}

v1::FlowStats Flow::Stats() {
  v1::FlowStats stats;
  stats.set_name(name());
  stats.set_interface(interface());
  for (uint32_t index = 0; index < queues_.size(); ++index) {
    const v1::QueueStats& queue = *stats.add_queues() = StatsOfQueue(index);
    stats.set_received_packets(stats.received_packets() + queue.received_packets());
    stats.set_received_bytes(stats.received_bytes() + queue.received_bytes());
  }
  if (const std::optional<uint64_t> matched = running() ? receiver_->Matched() : std::nullopt)
    stats.set_matched_packets(*matched);
  return stats;
}

}  // namespace nicd
