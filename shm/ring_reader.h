// The reader's end of a ring. In either protocol it gives runs of descriptors that lie together.
#pragma once

#include <algorithm>
#include <span>

#include "shm/ring.h"

namespace nicd::shm {

class RingReader {
 public:
  RingReader() = default;
  // `tables` is null in protocol 1.
  RingReader(const void* ring, void* cursor_page, const void* tables)
      : header_(static_cast<const RingHeader*>(ring)),
        cursor_(static_cast<CursorPage*>(cursor_page)),
        tables_(static_cast<const Descriptor*>(tables)),
        slots_(reinterpret_cast<const Descriptor*>(header_ + 1)),
        slot_mask_((tables != nullptr ? header_->slots : header_->entries) - 1) {}

  uint32_t entries() const { return header_->entries; }
  uint32_t slots() const { return slot_mask_ + 1; }
  Clock clock() const { return header_->clock; }

  // As of the last Refresh. It never stands inside a chain.
  uint64_t head() const { return head_; }

  // Returns the head. Acquire: pairs with RingWriter::Publish and WriteSlot. The count of slots
  // comes second, so that it covers every descriptor before the head.
  uint64_t Refresh() {
    const RingHeader& header = *header_;
    const uint64_t head = header.head.load(std::memory_order_acquire);
    slots_written_ = header.slots_written.load(std::memory_order_acquire);
    return head_ = head;
  }

  // The run that starts at `position`, which is before head(). It ends between two packets, except
  // at the end of protocol 1's ring. No position may be released without having been in a run.
  std::span<const Descriptor> RunAt(uint64_t position) {
    uint64_t end = head_;
    if (!InRun()) [[unlikely]]
      end = Seek(position);
    return {Expected(position), end - position};
  }

  // Whether the last run goes on as far as head().
  bool InRun() const { return next_slot_ == slots_written_ && tables_ != nullptr; }

  // Where the descriptor at `position` is, if the last run goes on that far.
  const Descriptor* Expected(uint64_t position) const { return run_ + (position - run_start_); }

  // The descriptor just before head(), from the head's own cache line. False if it did not come
  // alone, or if another has come since. Acquire: pairs with RingWriter::CopyLone.
  [[nodiscard]] bool LoadLone(DescriptorWords& words) const {
    const RingHeader& header = *header_;
#pragma GCC unroll 4
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = header.lone[i].load(std::memory_order_acquire);
    return header.lone_end.load(std::memory_order_relaxed) == head_;
  }

  // Whether the descriptors just read may have been reused meanwhile. If so, a Refresh shows the
  // END.
  bool WasAbandoned() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return header_->abandoned.load(std::memory_order_acquire) != 0;
  }

  // One that has been in a run, and is not released.
  const Descriptor& operator[](uint64_t position) const {
    if (tables_ == nullptr) return slots_[position & slot_mask_];
    const Descriptor& slot = SlotAt(position);
    return FirstOf(slot)[position - PositionOf(slot)];
  }

  // The slot of such a position, in protocol 2.
  const Descriptor& SlotAt(uint64_t position) const {
    return slots_[SlotOf(position) & slot_mask_];
  }

  // Release: our reads of all that belongs to positions before this one come before its reuse.
  void Release(uint64_t position) {
    if (held_slot_ + 1 != next_slot_) [[unlikely]]
      held_slot_ = position >= run_start_ ? next_slot_ - 1 : SlotOf(position);
    cursor_->released.store(position, std::memory_order_release);
  }

  // After this, either Refresh shows a new descriptor, or its publication causes a wake-up.
  void AskForWakeUp() {
    cursor_->wake.store(++wake_, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

 private:
  // A gap or the END is its own descriptor.
  const Descriptor* FirstOf(const Descriptor& slot) const {
    return (slot.flags & kSpan) != 0 ? tables_ + slot.offset : &slot;
  }

  uint64_t SlotOf(uint64_t position) const {
    return FindSlot(slots_, slot_mask_, held_slot_, next_slot_, position);
  }

  // Moves to the run that has `position`, and returns its end.
  uint64_t Seek(uint64_t position) {
    if (tables_ == nullptr) {
      run_ = slots_;
      run_start_ = position & ~uint64_t{slot_mask_};
      return std::min(head_, run_start_ + slots());
    }
    for (; next_slot_ != slots_written_; ++next_slot_) {
      const Descriptor& slot = slots_[next_slot_ & slot_mask_];
      if (PositionOf(slot) > position) return std::min(head_, PositionOf(slot));
      run_ = FirstOf(slot);
      run_start_ = PositionOf(slot);
    }
    return head_;
  }

  const RingHeader* header_ = nullptr;
  CursorPage* cursor_ = nullptr;
  uint64_t head_ = 0;
  uint64_t slots_written_ = 0;
  const Descriptor* run_ = nullptr;
  uint64_t run_start_ = 0;  // Its position.
  uint64_t next_slot_ = 0;  // The one after the run's.
  // The one that the cursor was in when it was stored. The poller may reuse all before it, and
  // this one too if the cursor stands at its end.
  uint64_t held_slot_ = UINT64_MAX;
  const Descriptor* tables_ = nullptr;
  const Descriptor* slots_ = nullptr;
  uint64_t wake_ = 0;
  uint32_t slot_mask_ = 0;
};

}  // namespace nicd::shm
