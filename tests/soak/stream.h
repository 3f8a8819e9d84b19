// Numbered traffic, and a reader's account of it.
#pragma once

#include <nicd/nicd.h>

#include <span>
#include <vector>

#include "tests/support/frames.h"

namespace nicd::soak {

inline constexpr uint16_t kStreamPort = 12345;

// Frame N is prebuilt frame N % kBatch with N stamped into it.
class Stream {
 public:
  static constexpr size_t kBatch = 2048;

  explicit Stream(uint64_t seed);

  // Up to kBatch frames, valid until the next call.
  std::span<const test::Bytes> Next(size_t count);
  uint64_t offered() const { return offered_; }

  // The frame's number, or nothing if its length or any byte is wrong.
  std::optional<uint64_t> Check(test::Bytes frame) const;

 private:
  std::vector<test::Frame> frames_;
  std::vector<test::Bytes> views_;
  uint64_t offered_ = 0;
};

// Throws for a corrupt packet, and for one that is not the next after those delivered and those in
// gaps. Numbers may be skipped only after a RESET or a gap that has no count.
class Ledger {
 public:
  // `first` is the first packet's number, if that is known.
  Ledger(const Stream& stream, std::optional<uint64_t> first)
      : stream_(stream), next_(first.value_or(0)), exact_(first.has_value()) {}

  // Waits for one batch, checks it and releases it. False at END.
  bool Read(nicd_reader* reader, int64_t timeout_ns);

  bool Reached(uint64_t number) const { return exact_ && next_ == number; }

  struct Counts {
    uint64_t delivered = 0;
    uint64_t in_gaps = 0;
    uint64_t skipped = 0;
    uint64_t outages = 0;  // Gaps without a count.
    uint64_t resets = 0;
  };
  const Counts& counts() const { return counts_; }

 private:
  void TakePacket(const nicd_entry& first);

  const Stream& stream_;
  uint64_t next_;
  bool exact_;
  Counts counts_;
};

}  // namespace nicd::soak
