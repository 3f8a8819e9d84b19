#include "tests/soak/stream.h"

#include <cstring>

namespace nicd::soak {
namespace {

constexpr size_t kUdpChecksumAt = 40;
constexpr size_t kStampAt = 42;

struct Stamp {
  static Stamp Of(uint64_t number) { return {number, ~number * 0x9e3779b97f4a7c15}; }
  uint64_t number;
  uint64_t check;
};

}  // namespace

Stream::Stream(uint64_t seed) {
  const test::FrameBuilder builder({.dst_port = kStreamPort});
  for (size_t i = 0; i < kBatch; ++i) {
    const size_t most = i % 256 == 0 ? kLongestFrame : i % 64 == 0 ? 1514 : 64;
    const size_t bytes = test::LengthOf(seed + i, 60, most);
    test::Frame& frame = frames_.emplace_back(builder.Numbered(i, bytes, seed));
    std::memset(&frame[kUdpChecksumAt], 0, 2);  // None, so that stamping leaves the frame valid.
  }
}

std::span<const test::Bytes> Stream::Next(size_t count) {
  views_.clear();
  for (; views_.size() < count; ++offered_) {
    test::Frame& frame = frames_[offered_ % kBatch];
    const Stamp stamp = Stamp::Of(offered_);
    std::memcpy(&frame[kStampAt], &stamp, sizeof stamp);
    views_.emplace_back(frame);
  }
  return views_;
}

std::optional<uint64_t> Stream::Check(test::Bytes frame) const {
  constexpr size_t kRest = kStampAt + sizeof(Stamp);
  if (frame.size() <= kRest) return std::nullopt;
  Stamp stamp = {};
  std::memcpy(&stamp, &frame[kStampAt], sizeof stamp);
  const test::Frame& sent = frames_[stamp.number % kBatch];
  const bool same = stamp.check == Stamp::Of(stamp.number).check && frame.size() == sent.size() &&
                    std::memcmp(frame.data(), sent.data(), kStampAt) == 0 &&
                    std::memcmp(&frame[kRest], &sent[kRest], sent.size() - kRest) == 0;
  return same ? std::optional(stamp.number) : std::nullopt;
}

}  // namespace nicd::soak
