#include "tests/soak/stream.h"

#include <cstring>
#include <string>

#include "tests/soak/rig.h"

namespace nicd::soak {
namespace {

constexpr size_t kUdpChecksumAt = 40;
constexpr size_t kStampAt = 42;
constexpr size_t kLongestFrame = 1514;

struct Stamp {
  static Stamp Of(uint64_t number) { return {number, ~number * 0x9e3779b97f4a7c15}; }
  uint64_t number;
  uint64_t check;
};

}  // namespace

Stream::Stream(uint64_t seed) {
  const test::FrameBuilder builder({.dst_port = kStreamPort});
  for (size_t i = 0; i < kBatch; ++i) {
    const size_t bytes = test::LengthOf(seed + i, 60, i % 64 == 0 ? kLongestFrame : 64);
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

bool Ledger::Read(nicd_reader* reader, int64_t timeout_ns) {
  std::array<nicd_entry, 512> entries;
  const int count = nicd_receive_wait(reader, entries.data(), entries.size(), timeout_ns);
  if (count == NICD_E_INTERRUPTED) return true;
  Require(count >= 0, nicd_last_error(reader));
  for (int i = 0; i < count; i += static_cast<int>(nicd_packet_links(&entries[i]))) {
    const nicd_entry& entry = entries[i];
    if ((entry.flags & NICD_END) != 0) return false;
    if ((entry.flags & NICD_NOTICE) == 0) {
      TakePacket(entry);
    } else if (const uint64_t lost = nicd_gap_lost(&entry); lost != 0) {
      counts_.in_gaps += lost;
      next_ += lost;
    } else {
      ++((entry.flags & NICD_RESET) != 0 ? counts_.resets : counts_.outages);
      exact_ = false;
    }
  }
  Require(nicd_release_all(reader) == NICD_OK, "a release failed");
  return true;
}

void Ledger::TakePacket(const nicd_entry& first) {
  std::array<uint8_t, kLongestFrame + 1> joined;
  test::Bytes frame(first.data, first.length);
  if ((first.flags & NICD_MORE) != 0) {
    const int bytes = nicd_packet_copy(&first, 0, joined.data(), joined.size());
    frame = test::Bytes(joined).first(std::max(bytes, 0));
  }
  const std::optional<uint64_t> number = stream_.Check(frame);
  if (!number) throw std::runtime_error("packet " + std::to_string(next_) + " is corrupt");
  if (*number < next_ || (exact_ && *number != next_)) {
    throw std::runtime_error("packet " + std::to_string(*number) + " came in place of " +
                             std::to_string(next_));
  }
  counts_.skipped += *number - next_;
  ++counts_.delivered;
  next_ = *number + 1;
  exact_ = true;
}

}  // namespace nicd::soak
