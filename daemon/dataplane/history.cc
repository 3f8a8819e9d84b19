#include "daemon/dataplane/history.h"

#include <algorithm>

namespace nicd {

void History::Push(uint64_t index, const Burst& span, uint64_t doubt) {
  newest_ = &At(end_++);
  *newest_ = {.index = index, .span = span, .unrecorded_before = unrecorded_, .doubt = doubt};
  end_index_ = index + span.packets;
  open_block_ = span.block;
  if (span.block != kNoBlock) pool_.Keep(span.block);
}

void History::Pop() {
  if (const BlockId block = oldest().span.block; block != kNoBlock) pool_.Forget(block);
  if (++begin_ == end_) open_block_ = kNoBlock;
}

void History::ReachIndex(uint64_t index) {
  if (empty() || index == end_index_) return;
  unrecorded_ += index - end_index_;
  AddLoss(end_ - 1, shm::GapReason::kOverwritten, index - end_index_);
}

void History::AddLoss(uint64_t entry, shm::GapReason reason, uint64_t packets) {
  At(entry).losses.Add(reason, packets);
  if (entry + 1 == end_) open_block_ = kNoBlock;
  end_index_ += packets;
  while (packets != 0 && ++entry != end_) At(entry).index += packets;
}

History::Cursor History::Find(uint64_t index) const {
  uint64_t first = begin_;
  for (uint64_t end = end_; end - first > 1;) {
    const uint64_t middle = first + (end - first) / 2;
    ((*this)[middle].index <= index ? first : end) = middle;
  }
  const Entry& entry = (*this)[first];
  uint32_t descriptor = 0;
  for (uint64_t left = std::min(index, entry.span_end()) - entry.index; left > 0; ++descriptor)
    left -= (entry.span.descriptors[descriptor].flags & shm::kMore) == 0;
  return {first, descriptor};
}

}  // namespace nicd
