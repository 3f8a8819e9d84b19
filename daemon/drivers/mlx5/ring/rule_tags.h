// How one flow's rule ids travel in the 24-bit flow tag of a CQE.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "shm/descriptor.h"

namespace nicd::mlx5 {

// A flow that takes its packets tags them with the id, XOR a random salt. Linux merges equal
// entries that have equal tags, so without the salt another daemon's twin would go unnoticed.
//
// A mirror's packets go on to mlx5e, which makes the tag's low 16 bits their skb->mark. So a mirror
// uses the top byte alone, as a slot in a table of ids.
class RuleTags {
 public:
  // Slot 0 would read as no tag, and the last stands for all rules that found none free.
  static constexpr uint32_t kMirrorSlots = 254;

  static RuleTags ForOwner(uint32_t random) { return {false, random & 0xffffff}; }
  static RuleTags ForMirror() { return {true, 0}; }

  // --- On the interface's worker.

  // The tag for a rule's entries; the same until it is released.
  uint32_t Take(uint32_t id);
  // Once the poller has seen every packet with that tag.
  void Release(uint32_t id);
  bool Tells(uint32_t tag) const { return !mirror_ || tag >> kSlotShift <= kMirrorSlots; }

  // --- On the poller.

  uint32_t salt() const { return salt_; }
  bool mirror() const { return mirror_; }

  // For a mirror: turns the tags that the descriptors have in place of ids into ids.
  void LookUp(std::span<shm::Descriptor> descriptors) const;

 private:
  static constexpr uint32_t kSlotShift = 16;

  RuleTags(bool mirror, uint32_t salt) : mirror_(mirror), salt_(salt) {}
  uint32_t SlotOf(uint32_t id) const;

  const bool mirror_;
  const uint32_t salt_;
  std::array<std::atomic<uint32_t>, kMirrorSlots + 2> ids_ = {};
};

}  // namespace nicd::mlx5
