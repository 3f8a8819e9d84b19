// Finds a pattern that a key matches, in a time that does not depend on how many patterns there
// are.
//
// Patterns that share a mask share a hash table look-up, so a search costs one for each distinct
// mask. Beyond a few masks, a cache of recent keys answers first.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/dataplane/poller.h"
#include "daemon/flow/pattern.h"
#include "shm/ring.h"

namespace nicd::software {

class Sink;

struct Target {
  Sink* sink = nullptr;  // Null for no match.
  uint32_t mark = 0;     // The sink's own.

  bool operator==(const Target&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Target& target) {
    return H::combine(std::move(state), target.sink, target.mark);
  }
};

class Classifier {
 private:
  using Words = std::array<uint64_t, sizeof(Key) / 8>;
  static constexpr size_t kMasksWithoutCache = 2;
  static constexpr size_t kCacheEntries = 8192;

  struct Mask {
    Words bits;
    uint32_t id;
  };
  // Open addressing, at most half full. A pattern has one slot, with the first of its targets.
  struct Slot {
    Words value;
    uint32_t mask_id = 0;  // 0 in an empty slot. In the cache: the generation.
    uint32_t mark = 0;
    Sink* sink = nullptr;
  };

  struct Table {
    Target Search(const Words& words) const {
      const size_t wrap = slots.size() - 1;
      for (const Mask& mask : masks) {
        const Words value = Masked(words, mask.bits);
        for (size_t at = HashOf(value, mask.id) & wrap; slots[at].mask_id != 0;
             at = (at + 1) & wrap) {
          const Slot& slot = slots[at];
          if (slot.mask_id == mask.id && Equal(slot.value, value)) return {slot.sink, slot.mark};
        }
      }
      return {};
    }

    std::vector<Mask> masks;
    std::vector<Slot> slots;
    Words any_mask = {};  // The bits that some pattern looks at.
  };

 public:
  struct Entry {
    Pattern pattern;
    Target target;
  };

  // One poller's way in.
  class alignas(shm::kApart) View {
   public:
    View(Poller& poller, const Table& table) : table_(&table), poller_(poller) {}

    Target Find(const Key& key) {
      const auto words = std::bit_cast<Words>(key);
      return table_->masks.size() > kMasksWithoutCache ? FindThroughCache(words)
                                                       : table_->Search(words);
    }

   private:
    friend Classifier;

    Target FindThroughCache(const Words& words);

    const Table* table_;
    uint32_t generation_ = 0;
    std::vector<Slot> cache_;
    Poller& poller_;
  };

  explicit Classifier(std::span<Poller* const> pollers);

  // On the interface's worker, which does all the allocating.
  void Add(std::span<const Entry> entries);
  void Remove(std::span<const Entry> entries);     // With each target, all its entries.
  size_t size() const { return targets_.size(); }  // Distinct patterns.

  View& view(size_t poller) { return views_[poller]; }

 private:
  struct Edit {
    Slot slot;
    bool erase;
  };
  struct MaskUse {
    uint32_t id = 0;
    int64_t patterns = 0;
  };
  using Targets = std::vector<Target>;

  [[gnu::always_inline]] static Words Masked(const Words& words, const Words& mask) {
    Words masked;
#pragma GCC unroll 7
    for (size_t i = 0; i < words.size(); ++i) masked[i] = words[i] & mask[i];
    return masked;
  }

  [[gnu::always_inline]] static bool Equal(const Words& a, const Words& b) {
    uint64_t difference = 0;
#pragma GCC unroll 7
    for (size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
    return difference == 0;
  }

  [[gnu::always_inline]] static size_t HashOf(const Words& words, uint32_t mask_id) {
    const auto mix = [](uint64_t a, uint64_t b) {
      const auto product =
          static_cast<unsigned __int128>(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xc2b2ae3d27d4eb4f);
      return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    };
    return mix(mix(words[0], words[1]) + mix(words[4], words[5]),
               mix(words[2], words[3]) + words[6] + mask_id);
  }

  static size_t PlaceOf(const std::vector<Slot>& slots, const Slot& slot);
  static void Apply(std::vector<Slot>& slots, std::span<const Edit> edits);
  // Also adds `count` to the patterns of its mask.
  Slot SlotOf(const Pattern& pattern, const Target& target, int count);
  void Install(std::span<const Edit> edits);

  // Twins. The pollers read the first, so the worker changes the second and swaps them.
  std::unique_ptr<Table> live_ = std::make_unique<Table>();
  std::unique_ptr<Table> spare_ = std::make_unique<Table>();
  std::vector<View> views_;

  absl::flat_hash_map<Pattern, Targets> targets_;
  absl::flat_hash_map<Words, MaskUse> masks_;
  uint32_t last_mask_id_ = 0;
};

}  // namespace nicd::software
