// The memory between a sender and its poller. Positions count descriptors from 0 and never wrap.
//
// The sender writes its buffers and the SubmitRing; the poller writes the CompletionRing. Each side
// sleeps by the protocol of ring.h, which wake.pml models: raise a counter, fence, look once more.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "shm/ring.h"

namespace nicd::shm {

enum SendFlag : uint16_t {
  kSendMore = 1 << 0,  // The packet continues in the next descriptor.
  // These two are read from a packet's first descriptor.
  kSendIpChecksum = 1 << 1,
  kSendL4Checksum = 1 << 2,
};
inline constexpr uint16_t kSendChecksums = kSendIpChecksum | kSendL4Checksum;

struct alignas(16) SendDescriptor {
  uint64_t offset;  // Within the sender's buffers.
  uint32_t length;  // Not 0.
  uint16_t flags;
  uint16_t reserved;  // 0.
};
static_assert(sizeof(SendDescriptor) == 16 && offsetof(SendDescriptor, flags) == 12);

// A quick check of a whole batch. If each descriptor is surely a good packet of one link, returns
// their bytes, exact up to 4 GiB. Otherwise it returns 0, and they must be checked one by one.
uint64_t BytesOfPlainPackets(std::span<const SendDescriptor> descriptors, uint64_t buffer_bytes,
                             uint32_t longest_frame);

enum class SendOutcome : uint8_t {
  kSent = 0,
  kRefused = 1,    // Outside the buffers, too short or long, too many links, or an unknown flag.
  kUncertain = 2,  // The send queue failed meanwhile: it may or may not have left.
};

inline constexpr uint32_t kMinSendFrameBytes = 14;
inline constexpr uint32_t kDefaultSendEntries = 1 << 12;
inline constexpr uint32_t kMinSendEntries = 1 << 6;
inline constexpr uint32_t kMaxSendEntries = 1 << 20;
inline constexpr uint64_t kDefaultSendBufferBytes = 4 << 20;
inline constexpr uint64_t kMaxSendBufferBytes = uint64_t{4} << 30;

// Followed by the descriptors.
struct SubmitRing {
  alignas(kApart) std::atomic<uint64_t> head;  // Never inside a chain, nor a ring past `completed`.
  alignas(kApart) std::atomic<uint64_t> wake;  // Each new value asks for one wake-up.
};
static_assert(sizeof(SubmitRing) == 256);

// Followed by a SendOutcome for each slot, valid once `completed` has passed it.
struct CompletionRing {
  alignas(kApart) std::atomic<uint64_t> completed;  // Buffers before it are the sender's again.
  // After storing its head and a fence, a sender answers each new value with one byte on its
  // socket.
  alignas(kApart) std::atomic<uint64_t> doorbell;
};
static_assert(sizeof(CompletionRing) == 256);

// Before a side sleeps on SubmitRing::wake or CompletionRing::doorbell. The fence pairs with that
// of TakeWakeUpRequest: the other side sees this request, or our last look sees its progress.
inline void RequestWakeUp(std::atomic<uint64_t>& counter, uint64_t& requests) {
  counter.store(++requests, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

// After a side has stored `head` or `completed`. True once for each of the other's requests.
[[nodiscard]] inline bool TakeWakeUpRequest(const std::atomic<uint64_t>& counter,
                                            uint64_t& answered) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const uint64_t requests = counter.load(std::memory_order_relaxed);
  return std::exchange(answered, requests) != requests;
}

constexpr size_t SubmitRingBytes(uint32_t entries) {
  return sizeof(SubmitRing) + size_t{entries} * sizeof(SendDescriptor);
}
constexpr size_t CompletionRingBytes(uint32_t entries) { return sizeof(CompletionRing) + entries; }

}  // namespace nicd::shm
