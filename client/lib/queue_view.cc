#include "client/lib/queue_view.h"

#include <sys/stat.h>

#include <atomic>
#include <bit>
#include <cstddef>

#include "client/lib/error.h"

namespace nicd::lib {
namespace {

using Access = shm::Mapping::Access;

constexpr bool Same(auto ours, auto theirs) {
  return static_cast<uint32_t>(ours) == static_cast<uint32_t>(theirs);
}
static_assert(Same(NICD_MORE, shm::kMore) && Same(NICD_HASH_VALID, shm::kHashValid) &&
              Same(NICD_TIME_VALID, shm::kTimeValid) && Same(NICD_TIME_SHARED, shm::kTimeShared) &&
              Same(NICD_RULE_VALID, shm::kRuleValid) && Same(NICD_IPV4, shm::kIpv4) &&
              Same(NICD_IPV6, shm::kIpv6) && Same(NICD_TCP, shm::kTcp) &&
              Same(NICD_UDP, shm::kUdp) && Same(NICD_FRAGMENT, shm::kFragment) &&
              Same(NICD_IP_CHECKSUM_OK, shm::kIpChecksumOk) &&
              Same(NICD_L4_CHECKSUM_OK, shm::kL4ChecksumOk) &&
              Same(NICD_TRUNCATED, shm::kTruncated) && Same(NICD_GAP, shm::kGap) &&
              Same(NICD_END, shm::kEnd));
static_assert(Same(NICD_GAP_RING_FULL, shm::GapReason::kRingFull) &&
              Same(NICD_GAP_QUOTA, shm::GapReason::kQuota) &&
              Same(NICD_GAP_RECEIVE_ERROR, shm::GapReason::kReceiveError) &&
              Same(NICD_GAP_QUEUE_RESET, shm::GapReason::kQueueReset) &&
              Same(NICD_GAP_LINK_DOWN, shm::GapReason::kLinkDown) &&
              Same(NICD_GAP_DEVICE_FAILURE, shm::GapReason::kDeviceFailure) &&
              Same(NICD_GAP_NO_BUFFER, shm::GapReason::kNoBuffer) &&
              Same(NICD_GAP_OVERRUN, shm::GapReason::kOverrun) &&
              Same(NICD_GAP_OVERWRITTEN, shm::GapReason::kOverwritten) &&
              Same(NICD_GAP_SKIPPED, shm::GapReason::kSkipped) &&
              Same(NICD_GAP_SKIPPED + 1, shm::kGapReasons));
static_assert(Same(NICD_END_FLOW_REMOVED, shm::EndReason::kFlowRemoved) &&
              Same(NICD_END_OF_INPUT, shm::EndReason::kEndOfInput) &&
              Same(NICD_END_INPUT_DAMAGED, shm::EndReason::kInputDamaged) &&
              Same(NICD_END_BAD_CURSOR, shm::EndReason::kBadCursor) &&
              Same(NICD_END_REVOKED, shm::EndReason::kRevoked));
static_assert(Same(NICD_CLOCK_NONE, shm::Clock::kNone) &&
              Same(NICD_CLOCK_DEVICE, shm::Clock::kDevice) &&
              Same(NICD_CLOCK_REALTIME, shm::Clock::kRealtime) &&
              Same(NICD_CLOCK_CAPTURE, shm::Clock::kCapture));
static_assert(NICD_MAX_LINKS == shm::kMaxChainLinks && NICD_MAX_QUEUES == shm::kMaxQueues &&
              NICD_MAX_NAME_BYTES == shm::kMaxNameBytes);

// Multiples of 2^64 over the golden ratio stay far apart, so that no two views of a process, past
// or present, accept the same id.
uint64_t NextIdBase() {
  static constinit std::atomic<uint64_t> views = 0;
  return (views.fetch_add(1, std::memory_order_relaxed) + 1) * 0x9e3779b97f4a7c15;
}

int Broken(nicd_error* error, const char* what) {
  return Fail(error, NICD_E_PROTOCOL, "the daemon sent %s; is this nicd's attach socket?", what);
}

int Map(const shm::Fd& fd, uint64_t bytes, size_t at_least, Access access, shm::Mapping* mapping,
        nicd_error* error, uint64_t offset = 0) {
  struct stat status;
  if (fstat(fd.get(), &status) != 0 || bytes < at_least ||
      static_cast<uint64_t>(status.st_size) < offset + bytes) {
    return Broken(error, "shared memory that is missing or too small");
  }
  *mapping = shm::Mapping::Of(fd.get(), bytes, access, shm::Mapping::Pages::kPopulated, offset);
  return *mapping ? NICD_OK : FailCall(error, "mapping the flow's memory");
}

}  // namespace

int QueueView::Open(const shm::QueueOffer& message, uint16_t version, std::span<const shm::Fd> fds,
                    nicd_error* error) {
  if (message.region_count == 0 || message.region_count > shm::kMaxRegionsPerQueue) {
    return Broken(error, "an impossible number of regions");
  }
  if (Map(fds[0], message.ring_bytes, sizeof(shm::RingHeader), Access::kRead, &ring_memory_,
          error) != NICD_OK ||
      Map(fds[1], message.cursor_bytes, sizeof(shm::CursorPage), Access::kReadWrite,
          &cursor_memory_, error) != NICD_OK) {
    return error->code;
  }
  if (!shm::SealRegion(fds[1].get())) return FailCall(error, "sealing the cursor page");

  size_t next_fd = 2;
  for (uint32_t i = 0; i < message.region_count; ++i) {
    const shm::QueueOffer::Region& region = message.regions[i];
    if (region.kind == shm::RegionKind::kDmaBuf) {
      regions_[i] = {.bytes = region.bytes, .memory = NICD_MEMORY_DEVICE};
      continue;
    }
    if (region.kind != shm::RegionKind::kPool) return Broken(error, "a region of an unknown kind");
    if (Map(fds[next_fd++], region.bytes, 1, Access::kRead, &region_memory_[i], error) != NICD_OK) {
      return error->code;
    }
    regions_[i] = {.base = reinterpret_cast<uintptr_t>(region_memory_[i].data()),
                   .bytes = region.bytes};
  }

  if (version >= shm::kSpanVersion &&
      Map(fds[next_fd], message.table_bytes, sizeof(shm::Descriptor), Access::kRead, &table_memory_,
          error, message.table_offset) != NICD_OK) {
    return error->code;
  }
  ring_ = shm::RingReader(ring_memory_.data(), cursor_memory_.data(), table_memory_.data());
  const uint32_t entries = ring_.entries();
  if (!std::has_single_bit(entries) || entries < shm::kMinRingEntries ||
      entries > shm::kMaxRingEntries || !std::has_single_bit(ring_.slots()) ||
      shm::RingBytes(ring_.slots()) > message.ring_bytes) {
    return Broken(error, "a ring of an impossible size");
  }

  // Twice a ring's worth, since what is held need not start where a group does.
  if (!marks_.Allocate(2 * entries / 64)) return FailCall(error, "calloc");
  id_base_ = NextIdBase();
  features_ = message.features;
  queue_ = static_cast<uint16_t>(message.queue);
  last_word_ = queue_ | uint64_t{regions_[0].memory} << 16;
#if defined(__x86_64__)
  __builtin_cpu_init();  // We may be called from a constructor that runs before the compiler's.
  if (__builtin_cpu_supports("avx2")) take_runs_ = TakeRunsWithAvx2;
#endif
  region_count_ = static_cast<uint16_t>(message.region_count);
  quota_bytes_ = message.quota_bytes;
  return NICD_OK;
}

void QueueView::AbandonMappings() {
  ring_memory_.Abandon();
  cursor_memory_.Abandon();
  table_memory_.Abandon();
  for (shm::Mapping& mapping : region_memory_) mapping.Abandon();
}

template <typename Converter>
size_t QueueView::TakeRuns(nicd_entry* out, size_t capacity, Tally& tally) {
  const size_t count = std::min<uint64_t>(ring_.head() - tail_, capacity);
  const uint64_t seen =
      ring_.InRun() ? Converter::Convert({ring_.Expected(tail_), count}, StampAt(tail_), out)
                    : ConvertRuns(Converter::Convert, out, count);
  if (ring_.WasAbandoned()) [[unlikely]]
    return SkipToEnd(out, tally);
  if ((seen & kUnusual) != 0) [[unlikely]]
    return FinishUnusual(out, count, tally);
  tail_ += count;
  tally.totals.delivered += count;
  return count;
}

[[gnu::noinline]] uint64_t QueueView::ConvertRuns(decltype(PlainConverter::Convert)* convert,
                                                  nicd_entry* out, size_t count) {
  uint64_t seen = 0;
  for (uint64_t position = tail_, end = tail_ + count; position != end;) {
    const std::span run = ring_.RunAt(position);
    const size_t taken = std::min(run.size(), end - position);
    seen |= convert(run.first(taken), StampAt(position), out + (position - tail_));
    position += taken;
  }
  return seen;
}

[[gnu::flatten]] size_t QueueView::TakeRunsPlainly(QueueView& view, nicd_entry* out,
                                                   size_t capacity, Tally& tally) {
  return view.TakeRuns<PlainConverter>(out, capacity, tally);
}

#if defined(__x86_64__)
[[gnu::flatten, gnu::target("avx2")]] size_t QueueView::TakeRunsWithAvx2(QueueView& view,
                                                                         nicd_entry* out,
                                                                         size_t capacity,
                                                                         Tally& tally) {
  return view.TakeRuns<Avx2Converter>(out, capacity, tally);
}
#endif

// The daemon has detached us, and what we have yet to read is no longer ours.
[[gnu::noinline]] size_t QueueView::SkipToEnd(nicd_entry* out, Tally& tally) {
  tail_ = ring_.Refresh() - 1;
  ConvertRuns(PlainConverter::Convert, out, 1);
  return FinishUnusual(out, 1, tally);
}

// Nobody has to release a gap or the END, so they are marked here.
[[gnu::noinline]] size_t QueueView::FinishUnusual(nicd_entry* out, size_t count, Tally& tally) {
  while (count > 0 && (out[count - 1].flags & NICD_MORE) != 0) --count;
  tail_ += count;

  bool notices = false;
  if (count > 0 && (out[count - 1].flags & NICD_END) != 0) {
    // Of several queues' reasons, the reader should hear the one that is not routine.
    const uint32_t reason = out[--count].rule;
    Toggle(out[count].id);
    if (tally.queues_ended++ == 0 || reason != NICD_END_OF_INPUT) tally.end_reason = reason;
    notices = true;
  }

  uint64_t packets = 0;
  for (nicd_entry& entry : std::span(out, count)) {
    packets += (entry.flags & (NICD_MORE | NICD_GAP)) == 0;
    has_chains_ |= (entry.flags & NICD_MORE) != 0;
    const uint64_t offset = reinterpret_cast<uintptr_t>(entry.data) - regions_[0].base;
    if ((entry.flags & NICD_GAP) != 0) {
      Toggle(entry.id);
      entry = {.nanoseconds = offset, .flags = NICD_GAP, .queue = queue_, .reason = entry.rule};
      tally.totals.lost += offset;
      if (entry.reason < NICD_GAP_REASON_SLOTS) {
        tally.totals.lost_by_reason[entry.reason] += offset;
        ++tally.totals.gaps_by_reason[entry.reason];
      }
      notices = true;
    } else if (entry.region != 0) {
      const Region& region = regions_[entry.region % shm::kMaxRegionsPerQueue];
      entry.data = reinterpret_cast<const uint8_t*>(region.base + offset);
      entry.memory = region.memory;
    } else if ((entry.flags & NICD_TRUNCATED) != 0 && has(shm::QueueOffer::kWireLengths)) {
      static_assert(sizeof entry.reason == sizeof(shm::WireLength));
      std::memcpy(&entry.reason, entry.data + entry.length, sizeof entry.reason);
    }
  }
  tally.totals.delivered += packets;
  if (notices) Advance();
  return count;
}

void QueueView::Advance() {
  uint64_t position = released_;
  while (const int run = std::countr_one(MarksFrom(position))) position += run;
  while (position > std::max(released_, holds_gaps_from_) &&
         (ring_[position - 1].flags & (shm::kGap | shm::kEnd)) != 0) {
    --position;
  }
  if (position != released_) ring_.Release(released_ = position);
}

void QueueView::ReleaseLastGaps() {
  if (std::exchange(holds_gaps_from_, UINT64_MAX) != UINT64_MAX) Advance();
}

uint64_t QueueView::IndexOf(uint64_t id) {
  const uint64_t position = id - id_base_;
  const shm::Descriptor& slot = ring_.SlotAt(position);
  const uint64_t start = shm::PositionOf(slot);
  if (!has_chains_) return shm::IndexOf(slot) + (position - start);
  if (indexed_ == NICD_NO_INDEX || indexed_position_ < start || indexed_position_ > position) {
    indexed_position_ = start;
    indexed_ = shm::IndexOf(slot);
  }
  const uint64_t links = position - std::exchange(indexed_position_, position);
  return indexed_ += shm::CountPackets(&ring_[position] - links, links);
}

uint64_t QueueView::Discard(uint64_t head, Tally& tally) {
  Tally discarded = {.queues_ended = tally.queues_ended, .end_reason = tally.end_reason};
  nicd_entry entries[2 * NICD_MAX_LINKS];
  holds_gaps_from_ = std::max(holds_gaps_from_, head);
  Advance();
  while (tail_ < std::min(head, ring_.Refresh())) {
    const uint64_t before = tail_;
    const size_t count =
        Take(entries, std::min<uint64_t>(std::size(entries), head - tail_), discarded);
    for (const nicd_entry& entry : std::span(entries, count)) {
      if ((entry.flags & NICD_NOTICE) == 0) Toggle(entry.id);
    }
    Advance();
    if (tail_ == before) break;
  }
  tally.queues_ended = discarded.queues_ended;
  tally.end_reason = discarded.end_reason;
  return discarded.totals.delivered + discarded.totals.lost;
}

}  // namespace nicd::lib
