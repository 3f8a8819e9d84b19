#include "daemon/drivers/pcap/player.h"

#include <sys/eventfd.h>

#include <algorithm>

namespace nicd::replay {
namespace {

constexpr size_t kFramesPerPoll = 256;

// Nothing tells a poller that a reader has made room; it looks, less and less often.
constexpr Nanos kFirstRetry = 50 * kMicrosecond;
constexpr Nanos kLastRetry = 10 * kMillisecond;

// Keeps sums of times from overflowing, whatever the file and the speed.
constexpr double kLongestDelay = 1e18;

}  // namespace

void Player::SetPlaying(bool playing) {
  if (std::exchange(playing_, playing) != playing) origin_.reset();
  poller_.Wake(*this);
}

Nanos Player::DueAt(uint64_t time_in_lap) {
  const uint64_t recorded = time_in_lap + time_shift_;
  if (!origin_) origin_ = {recorded, poller_.now()};
  const auto elapsed = static_cast<double>(static_cast<Nanos>(recorded - origin_->recorded));
  return origin_->played + static_cast<Nanos>(std::clamp(elapsed / speed_, 0.0, kLongestDelay));
}

void Player::Leave(const Chunk& chunk) {
  position_ = 0;
  if (chunk.then == Chunk::Then::kNextLap) time_shift_ += chunk.lap_nanoseconds;
  if (chunk.then == Chunk::Then::kEnd) ended_ = shm::EndReason::kEndOfInput;
  if (chunk.then == Chunk::Then::kDamage) ended_ = shm::EndReason::kInputDamaged;
  if (ended_) stage_.End(*ended_);
  loader_.Pop();
}

bool Player::Poll() {
  const Chunk* chunk = playing_ ? loader_.Front() : nullptr;
  if (chunk == nullptr) return false;
  std::span frames = std::span(chunk->frames).subspan(position_);
  if (frames.empty()) {
    Leave(*chunk);
    return true;
  }
  frames = frames.first(std::min(frames.size(), kFramesPerPoll));
  if (speed_ > 0) {
    const std::span due = std::span(chunk->due).subspan(position_, frames.size());
    const auto early = [this](uint64_t time) { return DueAt(time) > poller_.now(); };
    frames = frames.first(std::ranges::find_if(due, early) - due.begin());
  }
  const size_t taken = stage_.sorter().Offer(frames, /*lossless=*/speed_ == 0, time_shift_);
  position_ += taken;
  if (taken > 0) retry_ = 0;
  return taken > 0;
}

Nanos Player::Pause() {
  const Chunk* chunk = playing_ && origin_ ? loader_.Front() : nullptr;
  if (chunk == nullptr || position_ == chunk->frames.size()) return 0;
  return std::max<Nanos>(0, DueAt(chunk->due[position_]) - Now());
}

Nanos Player::Arm() {
  const Chunk* chunk = playing_ ? loader_.Front() : nullptr;
  if (chunk == nullptr) return kNever;
  if (position_ == chunk->frames.size()) return 0;
  if (speed_ > 0) return DueAt(chunk->due[position_]) - Now();
  return retry_ = std::clamp(2 * retry_, kFirstRetry, kLastRetry);
}

void Player::Woken() {
  eventfd_t ignored = 0;
  eventfd_read(loader_.loaded_fd(), &ignored);
}

}  // namespace nicd::replay
