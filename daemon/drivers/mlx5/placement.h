// Chooses the table for each steering entry on a card, so that Linux's few large groups go to the
// masks that need them.
//
// A table has six groups of 9,362 entries, which go to the first masks that it sees. Every further
// entry is a group of its own, of which there are 9,364, each slower to add than the last (Linux's
// alloc_auto_flow_group). Nothing reports that state, so this is a reckoning of it. Where it is
// wrong, as beside another program, the kernel says ENOSPC and the next table is tried.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "daemon/flow/pattern.h"

namespace nicd::mlx5 {

class Placement {
 public:
  // One entry's place, given up when this is destroyed.
  class Seat {
   public:
    Seat(const Seat&) = delete;
    ~Seat();
    uint16_t priority() const { return priority_; }

   private:
    friend class Placement;
    Seat(Placement& owner, uint16_t priority, const Pattern& shape);

    Placement& owner_;
    const uint16_t priority_;
    const Pattern shape_;
    bool alone_;
  };

  // `open` has a bit for each priority that would do, and at least one.
  std::unique_ptr<Seat> Take(const Pattern& pattern, uint16_t open);

 private:
  struct Use {
    uint32_t groups = 0;   // Large ones.
    uint32_t grouped = 0;  // Entries in those.
    uint32_t alone = 0;
  };
  struct Table {
    Use Of(const Pattern& shape) const;

    absl::flat_hash_map<Pattern, Use> shapes;
    uint32_t groups = 0;
    uint32_t alone = 0;
  };

  uint16_t Choose(const Pattern& shape, uint16_t open) const;

  std::array<Table, 16> tables_;
};

}  // namespace nicd::mlx5
