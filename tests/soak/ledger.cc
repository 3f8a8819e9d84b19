#include "tests/soak/ledger.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "tests/soak/rig.h"

namespace nicd::soak {

bool Ledger::Read(nicd_reader* reader, int64_t timeout_ns) {
  std::array<nicd_entry, 512> entries;
  std::array<uint64_t, 512> indexes;
  const int count = nicd_receive_wait(reader, entries.data(), entries.size(), timeout_ns);
  has_backlog_ = count > 0;
  if (count == NICD_E_INTERRUPTED) return true;
  Require(count >= 0 && nicd_get_indexes(reader, entries.data(), count, indexes.data()) == NICD_OK,
          nicd_last_error(reader));
  for (int i = 0; i < count; i += static_cast<int>(nicd_packet_links(&entries[i]))) {
    if ((entries[i].flags & NICD_END) != 0) return false;
    (entries[i].flags & NICD_NOTICE) != 0 ? TakeNotice(entries[i])
                                          : TakePacket(entries[i], indexes[i]);
  }
  Require(nicd_release_all(reader) == NICD_OK, "a release failed");
  return true;
}

void Ledger::Skip(nicd_reader* reader) {
  uint64_t skipped = 0;
  Require(nicd_skip(reader, &skipped) == NICD_OK, nicd_last_error(reader));
  counts_.skipped += skipped;
  counted_ahead_ += static_cast<int64_t>(skipped);
  if (next_index_) *next_index_ += skipped;
}

void Ledger::Restart() {
  exact_ = false;
  next_index_.reset();
}

void Ledger::TakeNotice(const nicd_entry& notice) {
  last_notice_ =
      std::string((notice.flags & NICD_RESET) != 0 ? "RESET"
                                                   : nicd_gap_reason_name(notice.reason)) +
      " of " + std::to_string(nicd_gap_lost(&notice)) + " after " + std::to_string(next_);
  if (notice.reason == NICD_GAP_QUEUE_RESET) next_index_.reset();  // A name may be on a new queue.
  if (const uint64_t lost = nicd_gap_lost(&notice); lost != 0) {
    counts_.in_gaps += lost;
    if (notice.reason == NICD_GAP_NO_BUFFER) counts_.no_buffer += lost;
    counted_ahead_ += static_cast<int64_t>(lost);
    if (next_index_) *next_index_ += lost;
  } else if ((notice.flags & NICD_RESET) != 0) {
    ++counts_.resets;
    Restart();
  } else {
    ++counts_.outages;
    exact_ = false;
    if (notice.reason == NICD_GAP_OVERRUN && counted_ahead_ < 0)
      counts_.uncounted += -std::exchange(counted_ahead_, 0);
  }
}

void Ledger::TakePacket(const nicd_entry& first, uint64_t index) {
  std::array<uint8_t, Stream::kLongestFrame + 1> joined;
  test::Bytes frame(first.data, first.length);
  if ((first.flags & NICD_MORE) != 0) {
    const int bytes = nicd_packet_copy(&first, 0, joined.data(), joined.size());
    frame = test::Bytes(joined).first(std::max(bytes, 0));
  }
  const std::optional<uint64_t> number = stream_.Check(frame);
  const auto fail = [&](const std::string& what) {
    throw std::runtime_error("after " + std::to_string(next_) + " frames: " + what);
  };
  if (!number) return fail("a packet is corrupt");
  if (*number < next_) fail("packet " + std::to_string(*number) + " came");
  if (index != next_index_.value_or(index)) fail("a packet has index " + std::to_string(index));

  auto missing = static_cast<int64_t>(*number - next_);
  if (!exact_) {
    const int64_t counted = std::clamp<int64_t>(counted_ahead_, 0, missing);
    counts_.uncounted += missing - counted;
    missing = counted;
  }
  counted_ahead_ -= missing;
  packets_off_ = counted_ahead_ == 0 ? 0 : packets_off_ + 1;
  if (packets_off_ == 1) ++counts_.off_place;
  if (packets_off_ > kFarthestOff) fail("the gaps are off by " + std::to_string(counted_ahead_));
  ++counts_.delivered;
  next_ = *number + 1;
  next_index_ = index + 1;
  exact_ = true;
}

}  // namespace nicd::soak
