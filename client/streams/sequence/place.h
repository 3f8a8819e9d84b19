// Where a packet belongs, in terms that neither wrap nor restart.
#pragma once

#include <compare>
#include <cstdint>

namespace nicd::streams {

struct Place {
  uint64_t run = 0;       // Counts the stream's starts, from 1.
  uint64_t position = 0;  // In steps. A run starts far from 0, so that earlier packets have one.
  uint64_t part = 0;

  auto operator<=>(const Place&) const = default;
};

}  // namespace nicd::streams
