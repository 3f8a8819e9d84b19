// The memory between a poller and one reader. ring_writer.h and ring_reader.h are its two ends.
//
// Positions count a reader's descriptors from 0 and never wrap. The ring is read-only in the
// reader, whose only outputs are the two words of its CursorPage.
//
// In protocol 2 a slot holds a span, a gap or the END. A span stands for descriptors that lie
// together in the queue's tables, and lasts until the next slot's position or else the head, so a
// burst that follows on from the last needs no slot. In protocol 1 each descriptor is copied into
// a slot of its own.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "shm/descriptor.h"

namespace nicd::shm {

// Two cache lines, because prefetchers fetch lines in pairs.
inline constexpr size_t kApart = 128;
inline constexpr uint32_t kMinRingEntries = 1 << 10;
inline constexpr uint32_t kMaxRingEntries = 1 << 22;

// The slots follow it.
struct RingHeader {
  alignas(kApart) uint32_t entries;  // The most descriptors that can be unreleased: a power of two.
  Clock clock;
  uint32_t slots;  // A power of two. 0 in protocol 1, which has `entries` of them.
  // Protocol 2: not 0 once the poller has taken back what the reader held. The END is there by
  // then.
  std::atomic<uint32_t> abandoned;

  alignas(kApart) std::atomic<uint64_t> head;  // Descriptors before it are complete.
  // The rest is protocol 2's, and shares the head's cache line.
  std::atomic<uint64_t> slots_written;
  // A copy of the last descriptor that came alone, which saves its reader a second cache miss, and
  // the position after it.
  std::atomic<uint64_t> lone_end;
  alignas(32) std::array<std::atomic<uint64_t>, DescriptorWords().size()> lone;
};
static_assert(sizeof(RingHeader) == 256 && offsetof(RingHeader, slots) == 8);
static_assert(offsetof(RingHeader, abandoned) == 12);
static_assert(offsetof(RingHeader, head) == 128 && offsetof(RingHeader, slots_written) == 136);
static_assert(offsetof(RingHeader, lone_end) == 144 && offsetof(RingHeader, lone) == 160);

struct CursorPage {
  alignas(kApart) std::atomic<uint64_t> released;  // The reader is done with all before it.
  alignas(kApart) std::atomic<uint64_t> wake;      // Each new value asks for one wake-up.
};
static_assert(sizeof(CursorPage) == 256 && offsetof(CursorPage, wake) == 128);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

constexpr size_t RingBytes(uint32_t slots) {
  return sizeof(RingHeader) + size_t{slots} * sizeof(Descriptor);
}

// A slot of protocol 2 has no time, and keeps its position there.
constexpr uint64_t PositionOf(const Descriptor& slot) { return slot.nanoseconds; }

// In place of a length and a hash it has the index, in the queue, of its first packet, whether
// that is delivered or lost.
constexpr uint64_t IndexOf(const Descriptor& slot) {
  return slot.length | uint64_t{slot.hash} << 32;
}

// The last slot of [first, end) that starts at or before `position`, given that `first` does. It
// does not read `first`.
inline uint64_t FindSlot(const Descriptor* slots, uint32_t mask, uint64_t first, uint64_t end,
                         uint64_t position) {
  while (end - first > 1) {
    const uint64_t middle = first + (end - first) / 2;
    (PositionOf(slots[middle & mask]) <= position ? first : end) = middle;
  }
  return first;
}

// Readers still share a descriptor's line from its last use. Claiming it this far ahead of the
// store lets many such claims be under way at once.
inline constexpr uint32_t kWriteAhead = 32;

inline void PrefetchForWriting(const void* address) {
#if defined(__x86_64__)
  // A no-op where it is not implemented.
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

// For the start of a table, which no earlier store has prefetched. About `count` will be written.
inline void ClaimFirst(const Descriptor* table, size_t count) {
  for (size_t i = 0; i < count && i < kWriteAhead; i += 2) PrefetchForWriting(table + i);
}

// For the body of a spinning loop.
inline void CpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace nicd::shm
