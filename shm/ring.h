// The descriptor ring between a poller and one reader, and the protocol by which a reader sleeps.
//
// Cursors count descriptors from 0 and never wrap. The ring's memory is read-only in the reader,
// whose only outputs are the two words of its CursorPage.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "shm/descriptor.h"

namespace nicd::shm {

// Two cache lines, because prefetchers fetch lines in pairs.
inline constexpr size_t kApart = 128;
inline constexpr uint32_t kMinRingEntries = 1 << 10;
inline constexpr uint32_t kMaxRingEntries = 1 << 22;

struct RingHeader {
  alignas(kApart) uint32_t entries;  // A power of two.
  Clock clock;
  alignas(kApart) std::atomic<uint64_t> head;  // Descriptors before it are complete.
};
static_assert(sizeof(RingHeader) == 256 && offsetof(RingHeader, head) == 128);

struct CursorPage {
  alignas(kApart) std::atomic<uint64_t> released;  // The reader is done with all before it.
  alignas(kApart) std::atomic<uint64_t> wake;      // Each new value asks for one wake-up.
};
static_assert(sizeof(CursorPage) == 256 && offsetof(CursorPage, wake) == 128);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

constexpr size_t RingBytes(uint32_t entries) {
  return sizeof(RingHeader) + size_t{entries} * sizeof(Descriptor);
}

// A slot's line is shared with the reader from the last lap. Claiming it this far ahead of the
// store lets many such claims be under way at once.
inline constexpr uint32_t kWriteAhead = 64;

inline void PrefetchForWriting(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(address));  // A no-op where it is not implemented.
#else
  __builtin_prefetch(address, 1);
#endif
}

// The poller's end. It trusts nothing in the cursor page, and reads each word once.
class RingWriter {
 public:
  // Kept free, so that the last gaps and the END always fit.
  static constexpr uint32_t kClosingSlots = kGapReasons + 2;

  RingWriter() = default;
  RingWriter(void* ring, const void* cursor_page, uint32_t entries, Clock clock)
      : header_(static_cast<RingHeader*>(ring)),
        slots_(reinterpret_cast<Descriptor*>(header_ + 1)),
        cursor_(static_cast<const CursorPage*>(cursor_page)),
        entries_(entries) {
    header_->entries = entries;
    header_->clock = clock;
  }

  // For a writer made without one: the page is mapped only once the reader has the ring.
  void set_cursor_page(const void* page) { cursor_ = static_cast<const CursorPage*>(page); }

  uint64_t head() const { return head_; }
  uint64_t released() const { return released_; }

  // Free slots as of the last Refresh. Meaningless once the closing slots are in use.
  uint32_t room() const {
    return entries_ - kClosingSlots - static_cast<uint32_t>(head_ - released_);
  }

  // Reads the release cursor. False if it went backwards or past the head.
  [[nodiscard]] bool Refresh() {
    // Acquire: the reader's last reads of slots and packets come before we reuse them.
    const uint64_t released = cursor_->released.load(std::memory_order_acquire);
    if (released - released_ > head_ - released_) return false;
    released_ = released;
    return true;
  }

  // The caller has checked room(). The reader sees nothing until Publish.
  void Append(const Descriptor* descriptors, uint32_t count) {
    const uint32_t at = head_ & (entries_ - 1);
    head_ += count;
    if (descriptors == slots_ + at) return;  // They were built in place.
    const uint32_t first = count < entries_ - at ? count : entries_ - at;
    Copy(descriptors, first, at);
    if (first != count) [[unlikely]]
      Copy(descriptors + first, count - first, 0);
  }

  // The next `count` slots, for building descriptors where they will stay; null unless they are
  // free and in one piece.
  Descriptor* Reserve(uint32_t count) {
    const uint32_t at = head_ & (entries_ - 1);
    return count <= room() && count <= entries_ - at ? slots_ + at : nullptr;
  }

  // Release: the reader must see the descriptors, and the packets' bytes, before the new head.
  void Publish() { header_->head.store(head_, std::memory_order_release); }

  // Must come between Publish and WantsWakeUp; one serves any number of rings. It pairs with the
  // fence in RingReader::AskForWakeUp: the reader sees our head, or we see its request.
  static void FenceBeforeWakeUps() { std::atomic_thread_fence(std::memory_order_seq_cst); }

  // True once for each value of the wake counter.
  [[nodiscard]] bool WantsWakeUp() {
    const uint64_t wake = cursor_->wake.load(std::memory_order_relaxed);
    if (wake == answered_) return false;
    answered_ = wake;
    return true;
  }

 private:
  // The library's memcpy takes several times as long on lines that another core has read.
  template <size_t kVectorBytes>
  [[gnu::always_inline]] static void CopyWith(const Descriptor* from, uint32_t count,
                                              Descriptor* to) {
    using Vector [[gnu::vector_size(kVectorBytes), gnu::may_alias]] = uint64_t;
    for (; count >= 2; count -= 2, from += 2, to += 2) {
      PrefetchForWriting(to + kWriteAhead);
#pragma GCC unroll 4
      for (size_t i = 0; i < 2 * sizeof(Descriptor) / kVectorBytes; ++i) {
        reinterpret_cast<Vector*>(to)[i] = reinterpret_cast<const Vector*>(from)[i];
      }
    }
    if (count > 0) *to = *from;
  }

#if defined(__x86_64__)
  [[gnu::target("avx2")]] static void CopyWithAvx2(const Descriptor* from, uint32_t count,
                                                   Descriptor* to) {
    CopyWith<32>(from, count, to);
  }
#endif

  void Copy(const Descriptor* from, uint32_t count, uint32_t at) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return CopyWithAvx2(from, count, slots_ + at);
#endif
    CopyWith<16>(from, count, slots_ + at);
  }

  RingHeader* header_ = nullptr;
  Descriptor* slots_ = nullptr;
  const CursorPage* cursor_ = nullptr;
  uint64_t head_ = 0;
  uint64_t released_ = 0;
  uint64_t answered_ = 0;
  uint32_t entries_ = 0;
};

// The reader's end.
class RingReader {
 public:
  RingReader() = default;
  RingReader(const void* ring, void* cursor_page)
      : header_(static_cast<const RingHeader*>(ring)),
        slots_(reinterpret_cast<const Descriptor*>(header_ + 1)),
        cursor_(static_cast<CursorPage*>(cursor_page)),
        mask_(header_->entries - 1) {}

  uint32_t entries() const { return mask_ + 1; }
  Clock clock() const { return header_->clock; }

  // Acquire: pairs with RingWriter::Publish. The head never stands inside a chain.
  uint64_t LoadHead() const { return header_->head.load(std::memory_order_acquire); }

  const Descriptor& operator[](uint64_t position) const { return slots_[position & mask_]; }

  // Release: our reads of the slots and packets before `position` come before their reuse.
  void Release(uint64_t position) { cursor_->released.store(position, std::memory_order_release); }

  // After this, either LoadHead shows a new descriptor, or its publication causes a wake-up.
  void AskForWakeUp() {
    cursor_->wake.store(++wake_, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

 private:
  const RingHeader* header_ = nullptr;
  const Descriptor* slots_ = nullptr;
  CursorPage* cursor_ = nullptr;
  uint64_t wake_ = 0;
  uint32_t mask_ = 0;
};

// For the body of a spinning loop.
inline void CpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace nicd::shm
