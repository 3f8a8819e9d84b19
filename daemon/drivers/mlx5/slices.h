// A hash QP serves one key, one family and at most one protocol. So a rule's patterns are cut into
// slices, each with the hash for its packets.
//
// Which of several matching entries wins within a table is not ours to say. An owner's broader
// slice therefore lies in a later table. A mirror has only one, and leaves the narrower out bit by
// bit.
#pragma once

#include <vector>

#include "daemon/flow/pattern.h"
#include "daemon/flow/rss.h"

namespace nicd::mlx5 {

struct Slice {
  Pattern pattern;
  uint16_t priorities;   // A bit for each that an owner's entry may have.
  uint64_t hash_fields;  // Of enum ibv_rx_hash_fields.
  bool one_way;
};

struct Slicing {
  Hashing hashing;
  bool hashes;  // A plain QP does not.
  bool mirror;
  // For a rule that names no family: whether the slices for what is not IP leave IP out.
  bool exact_remainder;
};

std::vector<Slice> SlicesOf(const Match& match, const Slicing& slicing);

}  // namespace nicd::mlx5
