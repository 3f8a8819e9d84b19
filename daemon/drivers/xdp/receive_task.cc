#include "daemon/drivers/xdp/receive_task.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

namespace nicd::xdp {
namespace {

constexpr uint32_t kBurst = 64;
constexpr uint32_t kLongestFrame = software::Handoff::kLongestFrame;

// The kernel runs out of chunks before the ring looks full: it shows frames a batch at a time, and
// a long frame needs many chunks.
constexpr uint32_t kFullMargin = 128;

}  // namespace

ReceiveTask::ReceiveTask(Socket socket, software::Sorter& sorter, int alarm_fd)
    : socket_(std::move(socket)), sorter_(sorter), alarm_fd_(alarm_fd), whole_(kLongestFrame) {}

bool ReceiveTask::Poll() {
  Ring<xdp_desc>& rx = socket_.rx();
  Ring<uint64_t>& fill = socket_.fill();
  const uint32_t chunks = socket_.mode().receive_chunks;
  const uint32_t produced = rx.produced();
  // Any frames were dropped where the chunks ran out, before the last poll gave some back.
  if (const uint32_t start = std::exchange(last_start_, position_);
      produced - start >= chunks - kFullMargin) [[unlikely]] {
    NoteDrops(start + std::min(produced - start, chunks));
  }
  uint32_t count = std::min(produced - position_, kBurst);
  if (gap_count_ != 0) [[unlikely]] {
    if (IsAtGap()) return ReportGap();
    count = std::min(count, HasReached(gaps_[0].position) ? 1 : gaps_[0].position - position_);
  }
  if (count == 0) {
    if (fill.needs_wakeup()) socket_.WakeReceive();
    return false;
  }
  const auto nanoseconds = static_cast<uint64_t>(Now(CLOCK_REALTIME));
  std::array<software::Frame, kBurst> frames;
  size_t waiting = 0;
  // What might not fit waits in the kernel's ring, where any loss is counted.
  uint64_t room = sorter_.HandoffRoom();
  const uint32_t first = position_;
  for (; position_ != first + count; ++position_) {
    const xdp_desc piece = rx[position_];
    const uint64_t bytes =
        software::Handoff::BytesFor(std::min(gathered_ + piece.len, kLongestFrame));
    if (bytes > room) break;
    if ((piece.options & kContinued) == 0) room -= bytes;
    fill[position_] = piece.addr & ~uint64_t{Socket::kChunkBytes - 1};
    if (gathered_ == 0 && (piece.options & kContinued) == 0) [[likely]] {
      __builtin_prefetch(socket_.At(piece.addr));
      frames[waiting++] = {socket_.At(piece.addr), nanoseconds, piece.len, shm::kTimeValid};
    } else {
      sorter_.Offer({frames.data(), std::exchange(waiting, 0)}, /*lossless=*/false);
      Gather(piece, nanoseconds);
    }
  }
  sorter_.Offer({frames.data(), waiting}, /*lossless=*/false);
  rx.ConsumeTo(position_);
  fill.ProduceTo(position_ + chunks);
  return position_ != first;
}

void ReceiveTask::NoteDrops(uint32_t position) {
  const auto [drops, failed_refills] = socket_.Drops();
  if (std::exchange(noted_failed_refills_, failed_refills) != failed_refills &&
      socket_.mode().zero_copy) {
    eventfd_write(alarm_fd_, 1);
  }
  if (drops <= noted_drops_) return;
  const bool follows =
      gap_count_ == 0 || static_cast<int32_t>(position - gaps_[gap_count_ - 1].position) > 0;
  if (follows && gap_count_ < gaps_.size()) gaps_[gap_count_++] = {position, 0};
  gaps_[gap_count_ - 1].frames += drops - std::exchange(noted_drops_, drops);
}

bool ReceiveTask::ReportGap() {
  if (sorter_.HandoffRoom() < software::Handoff::BytesFor(0)) return false;
  sorter_.ReportDrops(gaps_[0].frames);
  reported_drops_ += gaps_[0].frames;
  std::shift_left(gaps_.begin(), gaps_.begin() + gap_count_--, 1);
  return true;
}

void ReceiveTask::Gather(const xdp_desc& piece, uint64_t nanoseconds) {
  const uint32_t at = std::min(gathered_, kLongestFrame);
  std::memcpy(whole_.data() + at, socket_.At(piece.addr), std::min(piece.len, kLongestFrame - at));
  gathered_ += piece.len;
  if ((piece.options & kContinued) != 0) return;
  uint16_t flags = shm::kTimeValid;
  if (gathered_ > kLongestFrame) flags |= software::MarkTruncated(whole_, gathered_);
  const software::Frame frame = {whole_.data(), nanoseconds, std::min(gathered_, kLongestFrame),
                                 flags};
  sorter_.Offer({&frame, 1}, /*lossless=*/false);
  gathered_ = 0;
}

bool ReceiveTask::DrainTo(uint32_t mark) {
  while (!HasReached(mark) || IsAtGap()) {
    if (!Poll()) return false;
  }
  return true;
}

}  // namespace nicd::xdp
