// What a reader is given: one link of a packet, a span of them, a gap, or the end of the stream.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace nicd::shm {

enum Flag : uint16_t {
  kMore = 1 << 0,  // The packet continues in the next descriptor.
  kHashValid = 1 << 1,
  kTimeValid = 1 << 2,
  kTimeShared = 1 << 3,  // `nanoseconds` is that of an earlier packet of the same compressed group.
  kRuleValid = 1 << 4,
  kIpv4 = 1 << 5,
  kIpv6 = 1 << 6,
  kTcp = 1 << 7,  // Neither this nor kUdp is set on a fragment.
  kUdp = 1 << 8,
  kFragment = 1 << 9,
  kIpChecksumOk = 1 << 10,  // Clear means wrong or unchecked, here and in the next flag.
  kL4ChecksumOk = 1 << 11,
  kTruncated = 1 << 12,  // The source (a capture file) held only the first bytes of the frame.
  // Only in a ring's slot: `offset` is the index of the span's first descriptor in the tables, and
  // ring.h has the rest. In the client library's entries this bit is RESET.
  kSpan = 1 << 13,
  kGap = 1 << 14,  // No packet: `offset` packets were lost here, for the GapReason in `rule`.
  kEnd = 1 << 15,  // No packet, and none will follow, for the EndReason in `rule`.
};

enum class GapReason : uint32_t {
  kRingFull = 0,
  kQuota = 1,
  kReceiveError = 2,
  kQueueReset = 3,
  kLinkDown = 4,
  kDeviceFailure = 5,
  kNoBuffer = 6,     // Dropped before the queue, because the poller was late.
  kOverrun = 7,      // Dropped before the queue, and this queue's share cannot be told.
  kOverwritten = 8,  // Before a named reader came back for them.
  kSkipped = 9,      // As the reader asked.
};
inline constexpr uint32_t kGapReasons = 10;

// For the others nobody can count the loss, so the gap's count is 0.
constexpr bool IsCounted(GapReason reason) {
  return reason != GapReason::kQueueReset && reason != GapReason::kLinkDown &&
         reason != GapReason::kDeviceFailure && reason != GapReason::kOverrun;
}

enum class EndReason : uint32_t {
  kFlowRemoved = 0,
  kEndOfInput = 1,
  kInputDamaged = 2,  // All that was whole in a capture file has been delivered.
  kBadCursor = 3,     // This reader wrote an impossible value and was detached.
  kRevoked = 4,       // This reader's user may no longer read the flow.
};

enum class Clock : uint32_t {
  kNone = 0,
  kDevice = 1,    // The card's clock: wall time only while PTP steers it.
  kRealtime = 2,  // The host's CLOCK_REALTIME.
  kCapture = 3,   // As recorded in a capture file.
};

// Every link of a chain repeats the packet's time, hash, rule and flags.
struct alignas(32) Descriptor {
  uint64_t offset;  // Of the first byte, within the region.
  uint64_t nanoseconds;
  uint32_t length;  // Of this link.
  uint32_t hash;
  uint32_t rule;
  uint16_t flags;
  uint16_t region;  // An index into the queue's regions; 0 is its pool.
};
static_assert(sizeof(Descriptor) == 32);
static_assert(offsetof(Descriptor, nanoseconds) == 8 && offsetof(Descriptor, length) == 16);
static_assert(offsetof(Descriptor, hash) == 20 && offsetof(Descriptor, rule) == 24);
static_assert(offsetof(Descriptor, flags) == 28 && offsetof(Descriptor, region) == 30);

// A descriptor as four words: the offset, the time, the length and hash, and the rest.
using DescriptorWords = std::array<uint64_t, 4>;
static_assert(std::endian::native == std::endian::little);

// One store for each word, from which a later load of that word can be served without delay.
[[gnu::always_inline]] inline void StoreWords(const DescriptorWords& words, void* to) {
  using Word [[gnu::may_alias]] = volatile uint64_t;
#pragma GCC unroll 4
  for (size_t i = 0; i < words.size(); ++i) static_cast<Word*>(to)[i] = words[i];
}

// In the pool, just after the last byte of a frame that has kTruncated, and not aligned.
using WireLength = uint32_t;

inline constexpr uint32_t kMaxChainLinks = 32;

// How many packets end among `count` descriptors.
inline uint32_t CountPackets(const Descriptor* first, size_t count) {
  uint32_t packets = 0;
  for (size_t i = 0; i < count; ++i) packets += (first[i].flags & kMore) == 0;
  return packets;
}

constexpr Descriptor GapDescriptor(GapReason reason, uint64_t lost) {
  return {.offset = lost, .rule = static_cast<uint32_t>(reason), .flags = kGap};
}

constexpr Descriptor EndDescriptor(EndReason reason) {
  return {.rule = static_cast<uint32_t>(reason), .flags = kEnd};
}

}  // namespace nicd::shm
