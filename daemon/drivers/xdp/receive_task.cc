#include "daemon/drivers/xdp/receive_task.h"

#include <algorithm>
#include <cstring>

namespace nicd::xdp {
namespace {

constexpr uint32_t kBurst = 64;
constexpr uint32_t kLongestFrame = software::Handoff::kLongestFrame;

}  // namespace

ReceiveTask::ReceiveTask(Socket socket, software::Sorter& sorter)
    : socket_(std::move(socket)), sorter_(sorter), whole_(kLongestFrame) {}

bool ReceiveTask::Poll() {
  Ring<xdp_desc>& rx = socket_.rx();
  Ring<uint64_t>& fill = socket_.fill();
  const uint32_t count = std::min(rx.produced() - position_, kBurst);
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
  fill.ProduceTo(position_ + Socket::kReceiveChunks);
  return position_ != first;
}

void ReceiveTask::Gather(const xdp_desc& piece, uint64_t nanoseconds) {
  const uint32_t at = std::min(gathered_, kLongestFrame);
  std::memcpy(whole_.data() + at, socket_.At(piece.addr), std::min(piece.len, kLongestFrame - at));
  gathered_ += piece.len;
  if ((piece.options & kContinued) != 0) return;
  const uint16_t flags = shm::kTimeValid | (gathered_ > kLongestFrame ? shm::kTruncated : 0);
  const software::Frame frame = {whole_.data(), nanoseconds, std::min(gathered_, kLongestFrame),
                                 flags};
  sorter_.Offer({&frame, 1}, /*lossless=*/false);
  gathered_ = 0;
}

bool ReceiveTask::DrainTo(uint32_t mark) {
  while (static_cast<int32_t>(mark - position_) > 0) {
    if (!Poll()) return false;
  }
  return true;
}

}  // namespace nicd::xdp
