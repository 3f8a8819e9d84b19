// A stream's counts, and which of its losses are this host's.
#pragma once

#include <algorithm>
#include <utility>

#include "client/streams/sequence/decoder.h"

namespace nicd::streams {

class Tally : public nicd_stream_counts {
 public:
  explicit Tally(bool counts_messages) : nicd_stream_counts(), counts_messages_(counts_messages) {}

  void CountNotice(const nicd_entry& notice) {
    if ((notice.flags & NICD_END) != 0) return;
    const uint64_t count = nicd_gap_lost(&notice);
    dropped += count;
    uncounted_drops += count == 0;
    // A count of packets says nothing of how many messages they held.
    unexplained_ = count == 0 || counts_messages_ ? kAny : std::min(unexplained_ + count, kAny);
  }

  // Returns whether the packet is one of the sequence.
  bool CountPacket(Decoded decoded, const nicd_event& event) {
    ++packets;
    if (decoded == Decoded::kOk && event.kind == NICD_KIND_DATA) [[likely]] {
      return true;
    }
    if (decoded == Decoded::kMalformed) {
      ++malformed;
    } else {
      ++(decoded == Decoded::kOk && event.kind == NICD_KIND_HEARTBEAT ? heartbeats : ignored);
    }
    return decoded == Decoded::kOk && event.kind != NICD_KIND_OTHER;
  }

  // Call it whenever the stream moves on, with what it has skipped. Returns how much of that the
  // notices just before it explain.
  uint64_t Explain(uint64_t skipped) {
    if (unexplained_ == kAny) blamed_ += skipped;
    return std::min(skipped, std::exchange(unexplained_, 0));
  }
  bool awaits_explaining() const { return unexplained_ != 0; }

  // By totals, since with several queues a notice may come after the hole that it explains.
  nicd_stream_counts Counts(uint64_t more_strays) const {
    nicd_stream_counts counts = *this;
    counts.lost_in_nicd = std::min(lost, blamed_ + (counts_messages_ ? 0 : dropped));
    counts.strays += more_strays;
    return counts;
  }

 private:
  static constexpr uint64_t kAny = uint64_t{1} << 62;

  const bool counts_messages_;
  uint64_t unexplained_ = 0;
  uint64_t blamed_ = 0;  // What was skipped right after a notice with no usable count.
};

}  // namespace nicd::streams
