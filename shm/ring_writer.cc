#include "shm/ring_writer.h"

#include <algorithm>
#include <utility>

namespace nicd::shm {
namespace {

// The library's memcpy takes several times as long on lines that another core has read.
void Copy(const Descriptor* from, uint32_t count, Descriptor* to) {
  for (uint32_t i = 0; i < count; ++i) {
    PrefetchForWriting(to + i + kWriteAhead);
    to[i] = from[i];
  }
}

}  // namespace

RingWriter::RingWriter(void* ring, const void* cursor_page, uint32_t entries, Clock clock,
                       Spans spans)
    : header_(static_cast<RingHeader*>(ring)),
      cursor_(static_cast<const CursorPage*>(cursor_page)),
      tables_(spans.tables),
      slots_(reinterpret_cast<Descriptor*>(header_ + 1)),
      entries_(entries),
      slot_mask_((tables_ != nullptr ? spans.slots : entries) - 1) {
  header_->entries = entries;
  header_->clock = clock;
  header_->slots = spans.slots;
  SetLimit();
}

void RingWriter::Append(const Descriptor* descriptors, uint32_t count, uint64_t index) {
  if (!has_spans()) return AppendCopies(descriptors, count);
  const uint64_t first = descriptors - tables_;
  if (std::exchange(span_shift_, first - head_) != first - head_) WriteSlot(first, 0, kSpan, index);
  Extend(descriptors, count);
}

void RingWriter::AppendNotice(const Descriptor& notice, uint64_t index) {
  if (!has_spans()) return AppendCopies(&notice, 1);
  WriteSlot(notice.offset, notice.rule, notice.flags, index);
  EndSpan();
  ++head_;
}

uint64_t RingWriter::IndexAtCursor() {
  const Descriptor& slot = UnreleasedSlot(0);
  if ((slot.flags & kSpan) == 0) return IndexOf(slot);
  return IndexOf(slot) + CountPackets(tables_ + slot.offset, released_ - PositionOf(slot));
}

inline void RingWriter::WriteSlot(uint64_t offset, uint32_t reason, uint16_t flags,
                                  uint64_t index) {
  StoreWords({offset, head_, index, reason | uint64_t{flags} << 32},
             &slots_[slots_written_ & slot_mask_]);
  // Release: a reader can see this count before the head that goes with it.
  header_->slots_written.store(++slots_written_, std::memory_order_release);
  PrefetchForWriting(&slots_[(slots_written_ + 1) & slot_mask_]);
  if (IsShortOfSlots()) [[unlikely]]
    FreeSlots();
}

// A slot is free once the cursor has reached the one after it. If that leaves too few, the ring is
// full.
void RingWriter::FreeSlots() {
  oldest_slot_ = FindSlot(slots_, slot_mask_, oldest_slot_, slots_written_, released_);
  if (IsShortOfSlots()) limit_ = head_;
}

[[gnu::noinline]] void RingWriter::AppendCopies(const Descriptor* descriptors, uint32_t count) {
  const uint32_t at = head_ & slot_mask_;
  const uint32_t first = std::min(count, entries_ - at);
  Copy(descriptors, first, slots_ + at);
  Copy(descriptors + first, count - first, slots_);
  head_ += count;
}

}  // namespace nicd::shm
