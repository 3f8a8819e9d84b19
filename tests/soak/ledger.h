// A reader's account of the stream. Its rule: each frame offered was delivered, counted in a gap,
// or lies inside an announced loss of unknown size.
#pragma once

#include <nicd/nicd.h>

#include <optional>
#include <string>

#include "tests/soak/stream.h"

namespace nicd::soak {

// Throws for a packet that is corrupt, repeated or out of order, or that has a wrong index. A gap
// for loss before the queue may stand a little off its place, but must come.
class Ledger {
 public:
  static constexpr uint64_t kFarthestOff = 1 << 16;  // In packets.

  // `first` is the first packet's number, if that is known.
  Ledger(const Stream& stream, std::optional<uint64_t> first)
      : stream_(stream), next_(first.value_or(0)), exact_(first.has_value()) {}

  // Waits for one batch, checks it and releases it. False at END.
  bool Read(nicd_reader* reader, int64_t timeout_ns);

  void Skip(nicd_reader* reader);

  // For a reader that could not resume, and so begins anywhere.
  void Restart();

  bool Reached(uint64_t number) const {
    return counted_ahead_ >= 0 && next_ + counted_ahead_ == number &&
           (exact_ || counted_ahead_ == 0);
  }

  // Whether the last Read found anything.
  bool HasBacklog() const { return has_backlog_; }

  // The last gap or RESET, in words.
  const std::string& last_notice() const { return last_notice_; }

  struct Counts {
    uint64_t delivered = 0;
    uint64_t in_gaps = 0;
    uint64_t no_buffer = 0;  // A part of those.
    uint64_t skipped = 0;    // As the reader asked.
    uint64_t uncounted = 0;  // Inside losses of unknown size.
    uint64_t outages = 0;    // Gaps without a count.
    uint64_t resets = 0;
    uint64_t off_place = 0;  // Times that a gap was not just where its packets were missing.
  };
  const Counts& counts() const { return counts_; }

 private:
  void TakeNotice(const nicd_entry& notice);
  void TakePacket(const nicd_entry& first, uint64_t index);

  const Stream& stream_;
  uint64_t next_;  // After the last packet's number.
  bool exact_;
  bool has_backlog_ = false;
  int64_t counted_ahead_ = 0;  // Packets that gaps have counted, less those found missing.
  uint64_t packets_off_ = 0;   // Since that was last 0 at a packet.
  std::optional<uint64_t> next_index_;
  Counts counts_;
  std::string last_notice_;
};

}  // namespace nicd::soak
