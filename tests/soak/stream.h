// Numbered traffic: mostly the smallest frames, with some of any size up to jumbo.
#pragma once

#include <span>
#include <vector>

#include "tests/support/frames.h"

namespace nicd::soak {

inline constexpr uint16_t kStreamPort = 12345;

// Frame N is prebuilt frame N % kBatch with N stamped into it.
class Stream {
 public:
  static constexpr size_t kBatch = 2048;
  static constexpr size_t kLongestFrame = 9014;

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

}  // namespace nicd::soak
