#include "daemon/drivers/software/classifier.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace nicd::software {

Classifier::Classifier(std::span<Poller* const> pollers) {
  for (Poller* poller : pollers) views_.emplace_back(*poller, *live_);
}

Target Classifier::View::FindThroughCache(const Words& words) {
  const Words value = Masked(words, table_->any_mask);
  // A miss costs a look-up for each mask, so with many masks it pays to look further for a hit.
  const size_t ways = std::min<size_t>(table_->masks.size(), 16);
  const size_t home = HashOf(value, 0);
  Slot* victim = &cache_[home % kCacheEntries];
  for (size_t way = 0; way < ways; ++way) {
    Slot& cached = cache_[(home + way) % kCacheEntries];
    if (cached.mask_id != generation_) {
      victim = &cached;
      break;
    }
    if (Equal(cached.value, value)) return {cached.sink, cached.mark};
  }
  const Target target = table_->Search(words);
  *victim = {value, generation_, target.mark, target.sink};
  return target;
}

// The slot that has the pattern, or else the empty one where it belongs.
size_t Classifier::PlaceOf(const std::vector<Slot>& slots, const Slot& slot) {
  const size_t wrap = slots.size() - 1;
  size_t at = HashOf(slot.value, slot.mask_id) & wrap;
  while (slots[at].mask_id != 0 &&
         (slots[at].mask_id != slot.mask_id || slots[at].value != slot.value)) {
    at = (at + 1) & wrap;
  }
  return at;
}

void Classifier::Apply(std::vector<Slot>& slots, std::span<const Edit> edits) {
  const size_t wrap = slots.size() - 1;
  for (const auto& [slot, erase] : edits) {
    size_t at = PlaceOf(slots, slot);
    slots[at] = erase ? Slot{} : slot;
    if (!erase) continue;
    // Those behind it may have been pushed past it.
    for (at = (at + 1) & wrap; slots[at].mask_id != 0; at = (at + 1) & wrap) {
      const Slot moved = std::exchange(slots[at], {});
      slots[PlaceOf(slots, moved)] = moved;
    }
  }
}

Classifier::Slot Classifier::SlotOf(const Pattern& pattern, const Target& target, int count) {
  const auto mask = masks_.try_emplace(std::bit_cast<Words>(pattern.mask)).first;
  if (mask->second.id == 0) mask->second.id = ++last_mask_id_;
  const uint32_t id = mask->second.id;
  if ((mask->second.patterns += count) == 0) masks_.erase(mask);
  return {std::bit_cast<Words>(pattern.value), id, target.mark, target.sink};
}

// A large change builds a new table. A small one edits both twins, since building would make many
// small changes quadratic.
void Classifier::Install(std::span<const Edit> edits) {
  if (edits.empty()) return;
  Table& next = *spare_;
  next.masks.clear();
  next.any_mask = {};
  for (const auto& [bits, use] : masks_) {
    next.masks.push_back({bits, use.id});
    std::ranges::transform(next.any_mask, bits, next.any_mask.begin(), std::bit_or<>());
  }
  std::ranges::sort(next.masks, {}, &Mask::id);

  const bool builds = 2 * size() > next.slots.size() || 4 * edits.size() > size();
  if (builds) {
    next.slots = std::vector<Slot>(std::bit_ceil(std::max<size_t>(64, 3 * size())));
    for (const auto& [pattern, targets] : targets_) {
      const Slot slot = SlotOf(pattern, targets.front(), 0);
      next.slots[PlaceOf(next.slots, slot)] = slot;
    }
  } else {
    Apply(next.slots, edits);
  }

  for (View& view : views_) {
    const bool lacks_cache = next.masks.size() > kMasksWithoutCache && view.cache_.empty();
    std::vector<Slot> cache(lacks_cache ? kCacheEntries : 0);
    view.poller_.Run([&] {
      if (lacks_cache) view.cache_.swap(cache);
      view.table_ = &next;
      ++view.generation_;
    });
  }
  live_.swap(spare_);
  if (builds) {
    spare_->slots = std::vector(live_->slots);
  } else {
    Apply(spare_->slots, edits);
  }
}

void Classifier::Add(std::span<const Entry> entries) {
  std::vector<Edit> edits;
  for (const auto& [pattern, target] : entries) {
    Targets& targets = targets_[pattern];
    if (targets.empty()) edits.push_back({SlotOf(pattern, target, +1), /*erase=*/false});
    targets.push_back(target);
  }
  Install(edits);
}

void Classifier::Remove(std::span<const Entry> entries) {
  absl::flat_hash_set<Target> leaving;
  absl::flat_hash_set<const Targets*> done;
  for (const Entry& entry : entries) leaving.insert(entry.target);
  std::vector<Edit> edits;
  for (const Entry& entry : entries) {
    const auto found = targets_.find(entry.pattern);
    if (found == targets_.end() || !done.insert(&found->second).second) continue;
    Targets& targets = found->second;
    const Target first = targets.front();
    std::erase_if(targets, [&](const Target& target) { return leaving.contains(target); });
    if (targets.empty()) {
      edits.push_back({SlotOf(entry.pattern, {}, -1), /*erase=*/true});
      targets_.erase(found);
    } else if (targets.front() != first) {
      edits.push_back({SlotOf(entry.pattern, targets.front(), 0), /*erase=*/false});
    }
  }
  if (targets_.size() < targets_.capacity() / 8) targets_.rehash(0);
  Install(edits);
}

}  // namespace nicd::software
