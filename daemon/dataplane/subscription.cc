#include "daemon/dataplane/subscription.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>

namespace nicd {
namespace {

using shm::Mapping;

constexpr uint32_t kLargestDefaultRing = 1 << 18;

// A ring longer than the quota can fill is of no use, which also bounds what a client can cost.
uint32_t RingEntries(const Queue& queue, uint32_t quota_blocks, uint32_t asked) {
  const uint64_t useful =
      uint64_t{quota_blocks} * queue.shape().descriptors_per_block + shm::RingWriter::kClosingSlots;
  const uint64_t wanted = std::min<uint64_t>(useful, asked != 0 ? asked : kLargestDefaultRing);
  return std::bit_ceil(std::clamp<uint64_t>(wanted, shm::kMinRingEntries, shm::kMaxRingEntries));
}

// Sealed, since a client that could punch holes could stall the poller. Faulted in by the client,
// which is then charged for the memory: it can keep that after it has detached.
absl::Status CheckPrepared(const shm::Fd& region, absl::string_view what) {
  struct stat status = {};
  if (!shm::IsSealed(region.get()) || fstat(region.get(), &status) != 0 ||
      status.st_blocks * 512 < status.st_size) {
    return Invalid("the client has not faulted in and sealed its ", what,
                   "; use nicd's client library");
  }
  return absl::OkStatus();
}

}  // namespace

Subscription::Subscription(Queue& queue, uint32_t quota_blocks, uint32_t ring_entries)
    : queue_(queue), quota_blocks_(quota_blocks), ring_entries_(ring_entries) {
  queue_.Reserve(quota_blocks_);
}

Subscription::~Subscription() {
  Stop(std::nullopt);
  queue_.Unreserve(quota_blocks_);
}

absl::StatusOr<std::unique_ptr<Subscription>> Subscription::Create(Queue& queue,
                                                                   uint32_t quota_blocks,
                                                                   uint32_t ring_entries) {
  std::unique_ptr<Subscription> self(
      new Subscription(queue, quota_blocks, RingEntries(queue, quota_blocks, ring_entries)));
  const size_t ring_bytes = shm::RingBytes(self->ring_entries_);
  self->ring_fd_ = shm::CreateRegion("nicd-ring", ring_bytes);
  if (!self->ring_fd_) return SystemError("creating a ring");
  self->ring_ = Mapping::Of(self->ring_fd_.get(), ring_bytes, Mapping::Access::kReadWrite,
                            Mapping::Pages::kOnDemand);
  if (!self->ring_ || !shm::SealRegion(self->ring_fd_.get())) return SystemError("mapping a ring");
  // The client may read the header as soon as it has the ring.
  self->writer_ =
      shm::RingWriter(self->ring_.data(), nullptr, self->ring_entries_, queue.shape().clock);
  self->cursor_fd_ = shm::CreateRegion("nicd-cursor", sizeof(shm::CursorPage));
  if (!self->cursor_fd_) return SystemError("creating a cursor page");
  return self;
}

bool Subscription::Offer(int socket, uint32_t queue_index) {
  const Pool& pool = queue_.pool();
  const shm::Lane lane = {
      .queue = queue_index,
      .ring_bytes = ring_.size(),
      .cursor_bytes = sizeof(shm::CursorPage),
      .quota_bytes = uint64_t{quota_blocks_} * pool.block_bytes(),
      .region_count = 1,
      .regions = {{.bytes = pool.bytes()}},
  };
  const std::array fds = {ring_fd_.get(), cursor_fd_.get(), pool.fd()};
  return shm::SendMessage(socket, &lane, sizeof lane, fds);
}

absl::Status Subscription::MapMemory() {
  const shm::Fd ring_fd = std::move(ring_fd_);
  const shm::Fd cursor_fd = std::move(cursor_fd_);
  NICD_RETURN_IF_ERROR(CheckPrepared(ring_fd, "ring"));
  NICD_RETURN_IF_ERROR(CheckPrepared(cursor_fd, "cursor page"));
  cursor_ = Mapping::Of(cursor_fd.get(), sizeof(shm::CursorPage), Mapping::Access::kRead);
  if (!cursor_) return SystemError("mapping a cursor page");
  madvise(ring_.data(), ring_.size(), MADV_POPULATE_WRITE);
  // Keeps them out of swap, as far as the locked-memory limit goes.
  mlock(cursor_.data(), cursor_.size());
  mlock(ring_.data(), ring_.size());
  writer_.set_cursor_page(cursor_.data());
  return absl::OkStatus();
}

void Subscription::Start(int socket) {
  reader_ = std::make_unique<Reader>(queue_.pool(), writer_, quota_blocks_, socket);
  queue_.poller().Run([this] { queue_.Attach(*reader_); });
  attached_ = true;
}

bool Subscription::Cheated() const {
  bool cheated = false;
  queue_.poller().Run([&] { cheated = reader_->cheated(); });
  return cheated;
}

void Subscription::Stop(std::optional<shm::EndReason> reason) {
  if (!std::exchange(attached_, false)) return;
  queue_.poller().Run([&] { queue_.Detach(*reader_, reason); });
}

}  // namespace nicd
