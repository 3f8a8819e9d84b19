// Finds the rules that overlap a match without trying them all: a bounding volume hierarchy, in
// which each rule is a box with a side for every field.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/flow/rule.h"

namespace nicd {

class OverlapIndex {
 public:
  // Before any search. `owner` is the caller's own number, and the rule must outlive the index.
  void Add(const Rule& rule, uint32_t owner) { items_.push_back({&rule, owner}); }

  // Calls `found` for each rule that overlaps `match`, passing over the owners that are not
  // `wanted` at that moment.
  void Search(const Match& match, absl::FunctionRef<bool(uint32_t owner)> wanted,
              absl::FunctionRef<void(uint32_t owner, const Rule&)> found);

 private:
  static constexpr uint32_t kSeveralOwners = ~uint32_t{0};

  struct Side {
    uint64_t low;
    uint64_t high;
  };
  using Box = std::array<Side, 11>;
  struct Item {
    const Rule* rule;
    uint32_t owner;
  };
  // Its first child is the next node.
  struct Node {
    Box box;
    uint32_t first;
    uint32_t count;
    uint32_t owner;
    uint32_t after;  // The next node that is not below this one.
  };
  struct Boxed;

  static Box BoxOf(const Match& match);
  static size_t BestSide(std::span<const Boxed*> items);
  void Build();
  void AddNode(std::span<const Boxed*> items, uint32_t first);

  std::vector<Item> items_;
  std::vector<Node> nodes_;
  uint32_t searches_ = 0;
};

}  // namespace nicd
