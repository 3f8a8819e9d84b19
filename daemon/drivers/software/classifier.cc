#include "daemon/drivers/software/classifier.h"

#include <algorithm>

namespace nicd::software {

Target Classifier::FindThroughCache(const Words& words) {
  const Words value = Masked(words, any_mask_);
  // A miss costs a look-up for each mask, so with many masks it pays to look further for a hit.
  const size_t ways = std::min<size_t>(live_.size(), 16);
  const size_t home = HashOf(value, 0);
  Slot* victim = &cache_[home % kCacheEntries];
  for (size_t way = 0; way < ways; ++way) {
    Slot& cached = cache_[(home + way) % kCacheEntries];
    if (cached.mask_id != generation_) {
      victim = &cached;
      break;
    }
    if (Equal(cached.value, value)) return {cached.sink, cached.rule};
  }
  const Target target = Search(words);
  *victim = {value, generation_, target.rule, target.sink};
  return target;
}

void Classifier::Insert(std::vector<Slot>& slots, const Slot& slot) {
  const size_t wrap = slots.size() - 1;
  size_t at = HashOf(slot.value, slot.mask_id) & wrap;
  while (slots[at].mask_id != 0) at = (at + 1) & wrap;
  slots[at] = slot;
}

void Classifier::Erase(const Slot& slot) {
  const size_t wrap = slots_.size() - 1;
  const auto same = [&](const Slot& other) {
    return other.mask_id == slot.mask_id && other.rule == slot.rule && other.sink == slot.sink &&
           other.value == slot.value;
  };
  size_t at = HashOf(slot.value, slot.mask_id) & wrap;
  while (!same(slots_[at])) at = (at + 1) & wrap;
  slots_[at] = {};
  // Those behind it may have been pushed past it.
  for (at = (at + 1) & wrap; slots_[at].mask_id != 0; at = (at + 1) & wrap)
    Insert(slots_, std::exchange(slots_[at], {}));
}

// Brings the counts of `masks` up to date, and returns the entries as slots.
std::vector<Classifier::Slot> Classifier::Count(std::span<const Entry> entries, int change,
                                                std::vector<Mask>& masks) {
  std::vector<Slot> slots;
  for (const auto& [pattern, target] : entries) {
    const auto bits = std::bit_cast<Words>(pattern.mask);
    auto mask = std::ranges::find(masks, bits, &Mask::bits);
    if (mask == masks.end()) mask = masks.insert(mask, {bits, ++last_mask_id_, 0});
    mask->patterns += change;
    size_ += change;
    slots.push_back({std::bit_cast<Words>(pattern.value), mask->id, target.rule, target.sink});
  }
  std::erase_if(masks, [](const Mask& mask) { return mask.patterns == 0; });
  return slots;
}

void Classifier::Install(std::vector<Mask>& masks) {
  live_.swap(masks);
  any_mask_ = {};
  for (const Mask& mask : live_)
    std::ranges::transform(any_mask_, mask.bits, any_mask_.begin(), std::bit_or<>());
  ++generation_;
}

void Classifier::Add(std::span<const Entry> entries) {
  std::vector<Mask> masks = live_;
  const std::vector<Slot> added = Count(entries, +1, masks);
  std::vector<Slot> grown;
  if (2 * size_ > slots_.size()) {
    grown.resize(std::bit_ceil(std::max<size_t>(64, 3 * size_)));
    for (const Slot& slot : slots_) {
      if (slot.mask_id != 0) Insert(grown, slot);
    }
    for (const Slot& slot : added) Insert(grown, slot);
  }
  std::vector<Slot> cache(masks.size() > kMasksWithoutCache && cache_.empty() ? kCacheEntries : 0);
  poller_.Run([&] {
    if (grown.empty()) {
      for (const Slot& slot : added) Insert(slots_, slot);
    } else {
      slots_.swap(grown);
    }
    if (!cache.empty()) cache_.swap(cache);
    Install(masks);
  });
}

void Classifier::Remove(std::span<const Entry> entries) {
  std::vector<Mask> masks = live_;
  const std::vector<Slot> removed = Count(entries, -1, masks);
  poller_.Run([&] {
    for (const Slot& slot : removed) Erase(slot);
    Install(masks);
  });
}

}  // namespace nicd::software
