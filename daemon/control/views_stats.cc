// Views::Stats. The control thread lays out the rows, and the numbers come from the pollers' pages
// and the drivers' readings.
#include <algorithm>

#include "daemon/control/views.h"

namespace nicd {
namespace {

using enum shm::GapReason;

struct InterfaceSource {
  v1::InterfaceStats* row;
  std::shared_ptr<Interface> interface;
  std::vector<std::shared_ptr<const SenderPage>> senders;
};

struct FlowSource {
  v1::FlowStats* row;
  std::shared_ptr<Flow> flow;
  std::vector<std::shared_ptr<const QueuePage>> queues;
  std::vector<std::tuple<v1::PlaceStats*, uint32_t, uint64_t>>
      places;  // With a queue and an index.
};

template <typename Row>
void SetPeer(uint64_t id, const Peer& peer, Row& row) {
  row.set_id(id);
  row.set_pid(peer.pid);
  row.set_uid(peer.uid);
  row.set_process(peer.process);
}

InterfaceSource LayOut(const std::shared_ptr<Interface>& interface, v1::InterfaceStats& row) {
  InterfaceSource source = {&row, interface};
  for (const auto& [id, sending] : interface->senders()) {
    v1::SenderStats& sender = *row.add_senders();
    SetPeer(id, sending->peer, sender);
    sender.set_poller(sending->poller);
    source.senders.push_back(sending->page);
  }
  return source;
}

void LayOutSubscriptions(uint64_t reader, const Attachment& attachment, v1::FlowStats& row) {
  constexpr int kMostShown = 16384;
  row.set_total_subscriptions(row.total_subscriptions() + attachment.subscriptions.size());
  for (const auto& [selection, match] : attachment.subscriptions) {
    if (row.subscriptions_size() == kMostShown) return;
    v1::Subscription& subscription = *row.add_subscriptions();
    subscription.set_match(match);
    subscription.set_reader(reader);
    subscription.set_pid(attachment.peer.pid);
    subscription.set_uid(attachment.peer.uid);
    subscription.set_process(attachment.peer.process);
  }
}

FlowSource LayOut(const FlowEntry& entry, v1::FlowStats& row) {
  FlowSource source = {&row, entry.live};
  row.set_name(entry.wanted->name());
  row.set_interface(entry.wanted->interface());
  for (const auto& queue : entry.live->queues()) {
    v1::QueueStats& stats = *row.add_queues();
    stats.set_queue(source.queues.size());
    stats.set_poller(queue->poller().id());
    stats.set_block_bytes(queue->pool().block_bytes());
    stats.set_total_blocks(queue->pool().blocks());
    stats.set_driver_blocks(queue->shape().driver_blocks);
    stats.set_unreserved_blocks(queue->unreserved_blocks());
    source.queues.push_back(queue->page());
  }
  for (const auto& [id, attachment] : entry.live->attachments()) {
    LayOutSubscriptions(id, *attachment, row);
    for (const auto& [index, lane] : attachment->lanes) {
      if (lane->reader() == nullptr) continue;
      v1::ReaderStats& reader = *row.mutable_queues(static_cast<int>(index))->add_readers();
      SetPeer(id, attachment->peer, reader);
      reader.set_name(attachment->name);
      reader.set_ring_entries(lane->ring_entries());
      reader.set_quota_blocks(lane->quota_blocks());
    }
  }
  for (const auto& [key, name] : entry.live->names().all()) {
    for (const auto& [index, kept] : name.kept) {
      v1::PlaceStats& place = *row.mutable_queues(static_cast<int>(index))->add_places();
      place.set_uid(key.first);
      place.set_name(key.second);
      place.set_expires_in_ns(std::max<Nanos>(kept.expiry - Now(), 0));
      source.places.emplace_back(&place, index, kept.place.index);
    }
  }
  return source;
}

void Fill(const InterfaceSource& source) {
  v1::InterfaceStats& row = *source.row;
  const InterfaceCounters counters = source.interface->counters();
  if (counters.port_drops) row.set_dropped_port_packets(*counters.port_drops);
  if (counters.out_of_buffer) row.set_dropped_out_of_buffer_packets(*counters.out_of_buffer);
  if (counters.link_drops) row.set_dropped_link_packets(*counters.link_drops);
  row.set_link_downs(counters.link_downs);
  row.set_device_failures(counters.device_failures);
  for (int i = 0; i < row.senders_size(); ++i) {
    if (!source.senders[i]) continue;
    const SenderCounters sent = source.senders[i]->Read().head;
    v1::SenderStats& sender = *row.mutable_senders(i);
    sender.set_accepted_packets(sent.accepted);
    sender.set_accepted_bytes(sent.bytes);
    sender.set_refused_packets(sent.refused);
    sender.set_resets(sent.resets);
    sender.set_pending_descriptors(sent.pending);
  }
}

void Fill(const ReaderCounters& counters, v1::ReaderStats& row) {
  row.set_delivered_packets(counters.delivered);
  row.set_dropped_ring_packets(counters.dropped[kRingFull]);
  row.set_dropped_quota_packets(counters.dropped[kQuota]);
  row.set_dropped_error_packets(counters.dropped[kReceiveError]);
  row.set_dropped_no_buffer_packets(counters.dropped[kNoBuffer]);
  row.set_dropped_overwritten_packets(counters.dropped[kOverwritten]);
  row.set_skipped_packets(counters.dropped[kSkipped]);
  row.set_behind_packets(counters.behind);
  row.set_lag_descriptors(counters.lag);
  row.set_held_blocks(counters.held_blocks);
  row.set_wakeups(counters.wakeups);
}

void Fill(const QueuePage::Snapshot& page, v1::QueueStats& row) {
  row.set_received_packets(page.head.received);
  row.set_received_bytes(page.head.bytes);
  row.set_dropped_error_packets(page.head.errors);
  row.set_unread_packets(page.head.unread);
  row.set_dropped_no_buffer_packets(page.head.no_buffer);
  row.set_dropped_ring_packets(page.head.dropped[kRingFull]);
  row.set_dropped_quota_packets(page.head.dropped[kQuota]);
  row.set_dropped_overwritten_packets(page.head.dropped[kOverwritten]);
  row.set_overruns(page.head.uncounted[kOverrun]);
  row.set_resets(page.head.uncounted[kQueueReset]);
  row.set_history_packets(page.head.history_packets);
  row.set_detached_readers(page.head.detached);
  row.set_free_blocks(page.head.free_blocks);
  auto& readers = *row.mutable_readers();
  for (auto reader = readers.begin(); reader != readers.end();) {
    const auto counters = std::ranges::find(page.rows, reader->id(), &ReaderCounters::id);
    if (counters == page.rows.end()) {  // It has left since its row was laid out.
      reader = readers.erase(reader);
    } else {
      Fill(*counters, *reader++);
    }
  }
}

void Fill(const FlowSource& source) {
  v1::FlowStats& row = *source.row;
  std::vector<uint64_t> present;  // By queue.
  for (v1::QueueStats& queue : *row.mutable_queues()) {
    const QueuePage::Snapshot page = source.queues[queue.queue()]->Read();
    Fill(page, queue);
    present.push_back(page.head.index());
    row.set_received_packets(row.received_packets() + queue.received_packets());
    row.set_received_bytes(row.received_bytes() + queue.received_bytes());
    row.set_dropped_packets(row.dropped_packets() + queue.dropped_error_packets() +
                            queue.dropped_no_buffer_packets() + queue.dropped_ring_packets() +
                            queue.dropped_quota_packets() + queue.dropped_overwritten_packets());
    row.set_uncounted_gaps(row.uncounted_gaps() + page.head.uncounted.Sum());
  }
  for (const auto& [place, queue, index] : source.places)
    place->set_behind_packets(present[queue] - index);
  // The driver's reading may be the older of the two, but whatever was received had matched.
  const Intake::Reading reading = source.flow->intake()->reading();
  if (reading.matched) row.set_matched_packets(std::max(*reading.matched, row.received_packets()));
}

}  // namespace

absl::StatusOr<v1::Stats> Views::Stats(const std::string& only_flow) const {
  v1::Stats stats;
  std::vector<InterfaceSource> interfaces;
  std::vector<FlowSource> flows;
  NICD_RETURN_IF_ERROR(OnControlThread([&] {
    absl::Status down;
    NICD_RETURN_IF_ERROR(ForEachFlow(only_flow, [&](const FlowEntry& entry) {
      if (entry.live) return flows.push_back(LayOut(entry, *stats.add_flows()));
      if (!only_flow.empty()) down = IsDown("flow", only_flow, entry.trouble);
    }));
    NICD_RETURN_IF_ERROR(down);
    for (const auto& [name, entry] : table_.interfaces) {
      if (!entry.live || (!only_flow.empty() && stats.flows(0).interface() != name)) continue;
      interfaces.push_back(LayOut(entry.live, *stats.add_interfaces()));
      interfaces.back().row->set_name(name);
    }
    return absl::OkStatus();
  }));

  NICD_RETURN_IF_ERROR(threads_.pollers.RefreshCounters());
  stats.set_monotonic_ns(Now());
  std::map<const Interface*, std::vector<std::shared_ptr<Intake>>> intakes;
  for (const FlowSource& source : flows)
    intakes[source.flow->interface().get()].push_back(source.flow->intake());
  for (const InterfaceSource& source : interfaces) {
    Interface& interface = *source.interface;
    interface.Refresh([&interface, intakes = std::move(intakes[&interface])] {
      interface.ReadCounters();
      for (const auto& intake : intakes) intake->ReadCounters();
    });
    Fill(source);
  }
  for (const FlowSource& source : flows) Fill(source);
  for (const auto& poller : threads_.pollers.all()) {
    v1::PollerStats& row = *stats.add_pollers();
    row.set_poller(poller->id());
    if (const std::optional<uint32_t> core = poller->core()) row.set_core(*core);
    row.set_spins(poller->core().has_value());
    row.set_queues(poller->queues());
    row.set_busy_ns(poller->busy_ns());
    row.set_sleeps(poller->sleeps());
  }
  return stats;
}

}  // namespace nicd
