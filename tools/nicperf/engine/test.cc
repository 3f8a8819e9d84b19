#include "tools/nicperf/engine/test.h"

#include <algorithm>

#include "base/text.h"

namespace nicperf {

using nicd::Invalid;

Slots::Slots(const Test& test) : pitch((uint64_t{test.bytes()} + 63) / 64 * 64) {
  constexpr uint64_t kHalfBytes = 1 << 20;  // Larger messages share slots, as perftest's do.
  count = std::clamp<uint64_t>(kHalfBytes / pitch, 1, test.depth());
}

absl::Status Check(const Test& test, uint32_t lanes_per_thread) {
  const auto within = [](const char* flag, uint64_t value, uint64_t most) {
    return value >= 1 && value <= most
               ? absl::OkStatus()
               : Invalid(flag, " must be from 1 to ", most, ", not ", value);
  };
  if (!Test::Operation_IsValid(test.operation()) || !Test::Direction_IsValid(test.direction())) {
    return Invalid("unknown operation or direction");
  }
  NICD_RETURN_IF_ERROR(within("the number of NICs or GPUs", lanes_per_thread, kMaxLanesPerThread));
  NICD_RETURN_IF_ERROR(within("--size", test.bytes(), kMaxMessageBytes));
  NICD_RETURN_IF_ERROR(within("--threads", test.threads(), kMaxThreads));
  NICD_RETURN_IF_ERROR(within("--depth", test.depth(), kMaxDepth));
  NICD_RETURN_IF_ERROR(within("--signal-every", test.signal_every(), kMaxDepth));
  NICD_RETURN_IF_ERROR(
      test.duration_ms() != 0
          ? within("--duration in milliseconds", test.duration_ms(), kMaxDurationMs)
          : within("--iterations", test.iterations(), kMaxIterations));
  if (test.throttle() > kMaxDepth) return within("--throttle", test.throttle(), kMaxDepth);
  if (IsAtomic(test) && test.bytes() != 8) return Invalid("atomics have 8 bytes; leave out --size");
  if (test.backoff() && test.operation() != Test::CAS)
    return Invalid("--backoff applies only to --op cas");
  if (test.latency() && test.depth() != 1)
    return Invalid("--latency has one request under way; leave out --depth");
  if (test.send_inline() && (test.bytes() > kMaxInlineBytes ||
                             (test.operation() != Test::WRITE && test.operation() != Test::SEND))) {
    return Invalid("--inline applies to writes and sends of at most ", kMaxInlineBytes, " bytes");
  }
  if (Slots(test).bytes() * test.threads() * lanes_per_thread > kMaxTestBytes) {
    return Invalid("this test needs more than ", nicd::BytesText(kMaxTestBytes),
                   " of buffers; use fewer --threads or a smaller --size");
  }
  return absl::OkStatus();
}

}  // namespace nicperf
