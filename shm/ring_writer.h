// The poller's end of a ring. It trusts nothing in the cursor page, and reads each word once.
#pragma once

#include <cstring>
#include <optional>

#include "shm/ring.h"

namespace nicd::shm {

class RingWriter {
 public:
  // Positions and slots that are kept free, so that the last gaps and the END always fit.
  static constexpr uint32_t kClosingSlots = kGapReasons + 2;

  // For protocol 2.
  struct Spans {
    const Descriptor* tables = nullptr;  // Whatever is appended lies in these.
    uint32_t slots = 0;
  };

  RingWriter() = default;
  RingWriter(void* ring, const void* cursor_page, uint32_t entries, Clock clock, Spans spans);

  // For a writer made without one: the page is mapped only once the reader has the ring.
  void set_cursor_page(const void* page) { cursor_ = static_cast<const CursorPage*>(page); }

  uint64_t head() const { return head_; }
  uint64_t released() const { return released_; }

  // Free positions as of the last Refresh. Unless there are none, there are also slots for a gap
  // of each reason and one Append.
  uint32_t room() const { return HasRoom(0) ? static_cast<uint32_t>(limit_ - head_) : 0; }
  bool HasRoom(uint32_t count) const { return head_ + count <= limit_; }

  // Reads the release cursor. False if it went backwards or passed the head.
  [[nodiscard]] bool Refresh() {
    // Acquire: the reader's last reads of slots, descriptors and packets come before their reuse.
    const uint64_t released = cursor_->released.load(std::memory_order_acquire);
    if (released - released_ > head_ - released_) return false;
    released_ = released;
    SetLimit();
    return true;
  }

  // The caller has checked room(). The reader sees nothing until Publish. `index` is the first
  // packet's, and unless a notice came between, it follows on from the last.
  void Append(const Descriptor* descriptors, uint32_t count, uint64_t index);

  // The next descriptors get a slot of their own, even if their table adjoins the last. An index is
  // counted from the start of its span, which therefore must not be reused before its end.
  void EndSpan() { span_shift_.reset(); }

  // As Append, for a gap or the END.
  void AppendNotice(const Descriptor& notice, uint64_t index);

  // As Append, in protocol 2, for descriptors that directly follow the last that were appended,
  // with no notice between.
  void Extend(const Descriptor* descriptors, uint32_t count) {
    head_ += count;
    if (count == 1) CopyLone(*descriptors);
  }

  bool has_spans() const { return tables_ != nullptr; }

  // These are for protocol 2, while something is unreleased. Slot 0 is the cursor's.
  uint32_t CountUnreleasedSlots() {
    FreeSlots();
    return slots_written_ - oldest_slot_;
  }
  const Descriptor& UnreleasedSlot(uint32_t number) {
    FreeSlots();
    return slots_[(oldest_slot_ + number) & slot_mask_];
  }
  uint64_t IndexAtCursor();

  // Release: the reader must see the slots, the descriptors and the packets before the new head.
  void Publish() { header_->head.store(head_, std::memory_order_release); }

  // After the END is published, and before descriptors that the reader has not released are reused.
  void Abandon() {
    header_->abandoned.store(has_spans() ? 1 : 0, std::memory_order_release);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  // Whether more than half of the slots are in use.
  bool IsHalfOutOfSlots() { return CountUnreleasedSlots() > slot_mask_ / 2; }

  // With many readers, these let their cache misses overlap.
  void PrefetchHead() const { PrefetchForWriting(&header_->head); }
  void PrefetchCursor() const { __builtin_prefetch(&cursor_->released); }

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
  static constexpr uint32_t kSpareSlots = kClosingSlots + kGapReasons + 1;

  bool IsShortOfSlots() const { return slots_written_ - oldest_slot_ + kSpareSlots > slot_mask_; }

  void SetLimit() {
    limit_ = released_ + entries_ - kClosingSlots;
    if (IsShortOfSlots()) [[unlikely]]
      FreeSlots();
  }

  // Release: a reader that sees any of these words also sees the new `lone_end`, and so knows
  // that they are not those of an earlier descriptor.
  void CopyLone(const Descriptor& descriptor) {
    RingHeader& header = *header_;
    header.lone_end.store(head_, std::memory_order_relaxed);
#pragma GCC unroll 4
    for (size_t i = 0; i < header.lone.size(); ++i) {
      uint64_t word = 0;
      std::memcpy(&word, reinterpret_cast<const uint8_t*>(&descriptor) + 8 * i, 8);
      header.lone[i].store(word, std::memory_order_release);
    }
  }

  void WriteSlot(uint64_t offset, uint32_t reason, uint16_t flags, uint64_t index);
  void FreeSlots();
  void AppendCopies(const Descriptor* descriptors, uint32_t count);

  uint64_t head_ = 0;
  uint64_t limit_ = 0;  // How far the head may go.
  RingHeader* header_ = nullptr;
  const CursorPage* cursor_ = nullptr;
  uint64_t released_ = 0;
  const Descriptor* tables_ = nullptr;  // Null in protocol 1.
  Descriptor* slots_ = nullptr;
  // If the newest slot is a span: the index in the tables less the position, of all in it.
  std::optional<uint64_t> span_shift_;
  uint64_t slots_written_ = 0;
  uint64_t oldest_slot_ = 0;  // The reader is done with those before it.
  uint64_t answered_ = 0;
  uint32_t entries_ = 0;
  uint32_t slot_mask_ = 0;
};

}  // namespace nicd::shm
