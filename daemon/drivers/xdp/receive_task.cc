#include "daemon/drivers/xdp/receive_task.h"

#include <algorithm>
#include <cstring>

namespace nicd::xdp {
namespace {

constexpr uint32_t kBurst = 64;
constexpr uint32_t kLongestFrame = (64 << 10) + 64;  // The loopback device's MTU, and headers.

}  // namespace

ReceiveTask::ReceiveTask(Socket socket, software::Stage& stage)
    : socket_(std::move(socket)), stage_(stage), whole_(kLongestFrame) {}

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
  for (const uint32_t end = position_ + count; position_ != end; ++position_) {
    const xdp_desc piece = rx[position_];
    fill[position_] = piece.addr & ~uint64_t{Socket::kChunkBytes - 1};
    if (gathered_ == 0 && (piece.options & kContinued) == 0) [[likely]] {
      __builtin_prefetch(socket_.At(piece.addr));
      frames[waiting++] = {socket_.At(piece.addr), nanoseconds, piece.len, shm::kTimeValid};
    } else {
      stage_.Offer({frames.data(), std::exchange(waiting, 0)}, /*lossless=*/false);
      Gather(piece, nanoseconds);
    }
  }
  stage_.Offer({frames.data(), waiting}, /*lossless=*/false);
  rx.ConsumeTo(position_);
  fill.ProduceTo(position_ + Socket::kReceiveChunks);
  return true;
}

void ReceiveTask::Gather(const xdp_desc& piece, uint64_t nanoseconds) {
  const uint32_t at = std::min(gathered_, kLongestFrame);
  std::memcpy(whole_.data() + at, socket_.At(piece.addr), std::min(piece.len, kLongestFrame - at));
  gathered_ += piece.len;
  if ((piece.options & kContinued) != 0) return;
  const uint16_t flags = shm::kTimeValid | (gathered_ > kLongestFrame ? shm::kTruncated : 0);
  const software::Frame frame = {whole_.data(), nanoseconds, std::min(gathered_, kLongestFrame),
                                 flags};
  stage_.Offer({&frame, 1}, /*lossless=*/false);
  gathered_ = 0;
}

void ReceiveTask::Drain() {
  for (uint32_t bursts = 0; bursts < Socket::kReceiveChunks / kBurst && Poll(); ++bursts) {
  }
}

}  // namespace nicd::xdp
