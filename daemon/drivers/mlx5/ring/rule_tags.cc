#include "daemon/drivers/mlx5/ring/rule_tags.h"

namespace nicd::mlx5 {

// The last slot if none holds `id`. A free slot holds 0.
uint32_t RuleTags::SlotOf(uint32_t id) const {
  uint32_t slot = 1;
  while (slot <= kMirrorSlots && ids_[slot].load(std::memory_order_relaxed) != id) ++slot;
  return slot;
}

// The system call that installs the entry comes between this store and the first packet.
uint32_t RuleTags::Take(uint32_t id) {
  if (!mirror_) return id ^ salt_;
  uint32_t slot = SlotOf(id);
  if (slot > kMirrorSlots) slot = SlotOf(0);
  if (slot <= kMirrorSlots) ids_[slot].store(id, std::memory_order_relaxed);
  return slot << kSlotShift;
}

void RuleTags::Release(uint32_t id) {
  if (mirror_) ids_[SlotOf(id)].store(0, std::memory_order_relaxed);
}

void RuleTags::LookUp(std::span<shm::Descriptor> descriptors) const {
  for (shm::Descriptor& descriptor : descriptors) {
    // A tag with low bits is another flow's, which the card has put in place of ours.
    const bool ours = descriptor.rule % (1U << kSlotShift) == 0;
    descriptor.rule =
        ours ? ids_[descriptor.rule >> kSlotShift].load(std::memory_order_relaxed) : 0;
    if (descriptor.rule == 0) descriptor.flags &= ~shm::kRuleValid;
  }
}

}  // namespace nicd::mlx5
