#include "daemon/dataplane/queue_lane.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace nicd {
namespace {

constexpr uint32_t kLargestDefaultRing = 1 << 18;

// A ring longer than the quota can fill is of no use, which also bounds what a client can cost.
uint32_t RingEntries(Queue& queue, uint32_t quota_blocks, uint32_t asked) {
  const uint64_t useful = uint64_t{quota_blocks} * queue.pool().descriptors_per_block() +
                          shm::RingWriter::kClosingSlots;
  const uint64_t wanted = std::min<uint64_t>(useful, asked != 0 ? asked : kLargestDefaultRing);
  return std::bit_ceil(std::clamp<uint64_t>(wanted, shm::kMinRingEntries, shm::kMaxRingEntries));
}

// A span for each block that the reader can hold, and room for 1,000 gaps that each cut a span.
uint32_t SpanSlots(uint32_t quota_blocks, uint32_t entries) {
  return std::min(entries, std::bit_ceil(quota_blocks + 2048));
}

}  // namespace

QueueLane::QueueLane(Queue& queue, uint32_t quota_blocks, uint32_t ring_entries)
    : queue_(queue), quota_blocks_(quota_blocks), ring_entries_(ring_entries) {
  queue_.Reserve(quota_blocks_);
}

QueueLane::~QueueLane() {
  Leave();
  queue_.Unreserve(quota_blocks_);
}

absl::StatusOr<std::unique_ptr<QueueLane>> QueueLane::Create(Queue& queue, uint32_t quota_blocks,
                                                             uint32_t ring_entries,
                                                             uint16_t version) {
  const uint32_t entries = RingEntries(queue, quota_blocks, ring_entries);
  std::unique_ptr<QueueLane> self(new QueueLane(queue, quota_blocks, entries));
  const bool has_spans = version >= shm::kSpanVersion;
  shm::RingWriter::Spans spans;
  if (has_spans) spans = {queue.pool().tables(), SpanSlots(quota_blocks, entries)};
  const size_t ring_bytes = shm::RingBytes(has_spans ? spans.slots : entries);
  RingMemory& memory = *self->memory_;
  NICD_ASSIGN_OR_RETURN(memory.ring, WritableRegion::Create("nicd-ring", ring_bytes,
                                                            WritableRegion::Writer::kDaemon));
  // The client may read the header as soon as it has the ring.
  self->writer_ =
      shm::RingWriter(memory.ring.mapping.data(), nullptr, entries, queue.shape().clock, spans);
  memory.cursor_fd = shm::CreateRegion("nicd-cursor", sizeof(shm::CursorPage));
  if (!memory.cursor_fd) return SystemError("creating a cursor page");
  return self;
}

bool QueueLane::Offer(int socket, uint32_t queue_index) {
  const Pool& pool = queue_.pool();
  shm::QueueOffer lane = {
      .queue = queue_index,
      .ring_bytes = memory_->ring.mapping.size(),
      .cursor_bytes = sizeof(shm::CursorPage),
      .quota_bytes = uint64_t{quota_blocks_} * pool.block_bytes(),
      .features = shm::QueueOffer::kWireLengths,
  };
  if (queue_.shape().verifies_checksums) lane.features |= shm::QueueOffer::kVerifiedChecksums;
  std::vector fds = {memory_->ring.fd.get(), memory_->cursor_fd.get()};
  if (pool.data() != nullptr) {
    lane.regions[lane.region_count++] = {.bytes = pool.bytes()};
    fds.push_back(pool.fd());
  }
  if (const std::optional<DeviceRegion>& device = pool.device()) {
    lane.regions[lane.region_count++] = {.bytes = device->bytes, .kind = shm::RegionKind::kDmaBuf};
  }
  if (!writer_.has_spans())
    return shm::SendMessage(socket, &lane, offsetof(shm::QueueOffer, table_bytes), fds);
  lane.table_bytes = pool.table_bytes();
  lane.table_offset = pool.table_offset();
  fds.push_back(pool.table_fd());
  return shm::SendMessage(socket, &lane, sizeof lane, fds);
}

absl::Status RingMemory::Adopt() {
  NICD_RETURN_IF_ERROR(ring.Adopt("ring"));
  NICD_ASSIGN_OR_RETURN(
      cursor, MapClientWritten(std::move(cursor_fd), sizeof(shm::CursorPage), "cursor page"));
  return absl::OkStatus();
}

void QueueLane::Start(int socket, uint64_t id, bool named, const Place* place) {
  writer_.set_cursor_page(memory_->cursor.data());
  reader_ = std::make_unique<Reader>(queue_.pool(), writer_, quota_blocks_, socket, id, named);
  queue_.poller().Run([&] { queue_.Attach(*reader_, place); });
  attached_ = true;
}

shm::Answer QueueLane::Answer(bool skip) {
  shm::Answer answer;
  queue_.poller().Run([&] {
    reader_->Reclaim();
    const QueueCounters& queue = queue_.counters();
    if (skip) queue_.Skip(*reader_);
    const bool owes_gap = skip && reader_->PublishGaps();
    const ReaderCounters reader = queue_.CountersOf(*reader_);
    answer = {.head = reader_->head(),
              .owes_gap = owes_gap,
              .delivered = reader.delivered,
              .dropped = reader.dropped.Sum() - reader.dropped[shm::GapReason::kSkipped],
              .lag = queue.index() - reader_->ReleasedIndex(),
              .behind = reader.behind,
              .held_bytes = reader.held_blocks * queue_.pool().block_bytes(),
              .received = queue.received,
              .received_bytes = queue.bytes,
              .errors = queue.errors,
              .no_buffer = queue.no_buffer,
              .uncounted_gaps = queue.uncounted.Sum(),
              .readers = queue_.readers().size()};
  });
  return answer;
}

void QueueLane::LowerQuota(uint32_t blocks) {
  if (blocks >= quota_blocks_) return;
  if (attached_) queue_.poller().Run([&] { blocks = reader_->LowerQuota(blocks); });
  queue_.Unreserve(std::exchange(quota_blocks_, blocks));
  queue_.Reserve(blocks);
}

bool QueueLane::HasBadCursor() const {
  bool is_bad = false;
  queue_.poller().Run([&] { is_bad = reader_->has_bad_cursor(); });
  return is_bad;
}

void QueueLane::Stop(std::optional<shm::EndReason> reason) {
  if (!std::exchange(attached_, false)) return;
  queue_.poller().Run([&] { queue_.Detach(*reader_, reason); });
}

std::optional<Place> QueueLane::Leave(std::optional<shm::EndReason> reason) {
  std::optional<Place> place;
  if (std::exchange(attached_, false))
    queue_.poller().Run([&] { place = queue_.Leave(*reader_, reason); });
  return place;
}

}  // namespace nicd
