// One measurement's parameters, their limits, and how they lay out a lane's memory.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "tools/nicperf/engine/wire.pb.h"

namespace nicperf {

using wire::Test;

inline constexpr uint32_t kMaxMessageBytes = 1 << 30;
inline constexpr uint32_t kMaxThreads = 1024;
inline constexpr uint32_t kMaxDepth = 8192;
inline constexpr uint32_t kMaxLanesPerThread = 16;
inline constexpr uint32_t kMaxInlineBytes = 256;
inline constexpr uint64_t kMaxIterations = uint64_t{1} << 40;
inline constexpr uint32_t kMaxDurationMs = 24 * 3600 * 1000;
inline constexpr uint64_t kMaxTestBytes = uint64_t{16} << 30;  // Of buffers, on one side.

absl::Status Check(const Test& test, uint32_t lanes_per_thread);

inline bool IsAtomic(const Test& test) {
  return test.operation() == Test::CAS || test.operation() == Test::FAA;
}

// A lane's memory is a source half and then a sink half, each of `count` slots. Message n of a lane
// goes from slot n % count to the same slot of the other side.
struct Slots {
  explicit Slots(const Test& test);

  uint64_t Source(uint64_t message) const { return message % count * pitch; }
  uint64_t Sink(uint64_t message) const { return (count + message % count) * pitch; }
  uint64_t bytes() const { return 2 * count * pitch; }

  uint64_t pitch;
  uint64_t count;
};

}  // namespace nicperf
