#include "daemon/flow/overlap.h"

#include <algorithm>
#include <limits>

namespace nicd {
namespace {

constexpr size_t kLeafItems = 16;
constexpr size_t kSampledItems = 16;
// Building the tree costs about as much as this many searches without it.
constexpr uint32_t kSearchesBeforeBuilding = 64;

uint64_t BigEndian(std::span<const uint8_t> bytes) {
  uint64_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

}  // namespace

struct OverlapIndex::Boxed {
  Box box;
  Item item;
};

OverlapIndex::Box OverlapIndex::BoxOf(const Match& match) {
  constexpr Side kAll = {0, std::numeric_limits<uint64_t>::max()};
  const auto exactly = [&](bool given, uint64_t value) {
    return given ? Side{value, value} : kAll;
  };
  const auto half = [&](const std::optional<Prefix>& prefix, size_t offset) {
    if (!prefix) return kAll;
    const uint64_t low = BigEndian(std::span(prefix->bytes).subspan(offset, 8));
    const IpBytes mask = prefix->Mask();
    return Side{low, low | ~BigEndian(std::span(mask).subspan(offset, 8))};
  };
  return {Side{match.dst_ports.first, match.dst_ports.last},
          Side{match.src_ports.first, match.src_ports.last},
          half(match.dst, 0),
          half(match.dst, 8),
          half(match.src, 0),
          half(match.src, 8),
          exactly(match.protocol != Protocol::kAny, static_cast<uint64_t>(match.protocol)),
          exactly(match.ethertype.has_value(), match.ethertype.value_or(0)),
          exactly(match.vlan.has_value(), match.vlan.value_or(0)),
          exactly(match.dst_mac.has_value(), BigEndian(match.dst_mac.value_or(Mac{}))),
          exactly(match.src_mac.has_value(), BigEndian(match.src_mac.value_or(Mac{})))};
}

// The side that keeps the most pairs of a sample apart. Only pairs of two owners are ever sought,
// so those count for more.
size_t OverlapIndex::BestSide(std::span<const Boxed*> items) {
  std::array<uint32_t, std::tuple_size_v<Box>> scores = {};
  const size_t step = std::max<size_t>(1, items.size() / kSampledItems);
  for (size_t a = 0; a < items.size(); a += step) {
    for (size_t b = a + step; b < items.size(); b += step) {
      const uint32_t worth = items[a]->item.owner == items[b]->item.owner ? 1 : 16;
      for (size_t side = 0; side < scores.size(); ++side) {
        const Side& one = items[a]->box[side];
        const Side& other = items[b]->box[side];
        scores[side] += one.high < other.low || other.high < one.low ? worth : 0;
      }
    }
  }
  return std::ranges::max_element(scores) - scores.begin();
}

void OverlapIndex::AddNode(std::span<const Boxed*> items, uint32_t first) {
  Node node = {items.front()->box, first, static_cast<uint32_t>(items.size()),
               items.front()->item.owner};
  for (const Boxed* boxed : items) {
    if (boxed->item.owner != node.owner) node.owner = kSeveralOwners;
    for (size_t side = 0; side < node.box.size(); ++side) {
      node.box[side] = {std::min(node.box[side].low, boxed->box[side].low),
                        std::max(node.box[side].high, boxed->box[side].high)};
    }
  }
  const size_t index = nodes_.size();
  nodes_.push_back(node);
  if (items.size() > kLeafItems) {
    const size_t half = items.size() / 2;
    std::ranges::nth_element(items, items.begin() + static_cast<ptrdiff_t>(half), {},
                             [side = BestSide(items)](const Boxed* boxed) {
                               return std::pair(boxed->box[side].low, boxed->item.owner);
                             });
    AddNode(items.first(half), first);
    AddNode(items.subspan(half), first + half);
  }
  nodes_[index].after = nodes_.size();
}

void OverlapIndex::Build() {
  std::vector<Boxed> boxed;
  std::vector<const Boxed*> order;
  boxed.reserve(items_.size());
  order.reserve(items_.size());
  for (const Item& item : items_)
    order.push_back(&boxed.emplace_back(Boxed{BoxOf(item.rule->match), item}));
  AddNode(order, 0);
  std::ranges::transform(order, items_.begin(), &Boxed::item);
}

void OverlapIndex::Search(const Match& match, absl::FunctionRef<bool(uint32_t owner)> wanted,
                          absl::FunctionRef<void(uint32_t owner, const Rule&)> found) {
  const auto scan = [&](std::span<const Item> items) {
    for (const Item& item : items) {
      if (Overlap(match, item.rule->match) && wanted(item.owner)) found(item.owner, *item.rule);
    }
  };
  if (nodes_.empty()) {
    if (items_.empty() || ++searches_ <= kSearchesBeforeBuilding) return scan(items_);
    Build();
  }
  const Box box = BoxOf(match);
  const auto meet = [](const Side& a, const Side& b) { return a.low <= b.high && b.low <= a.high; };
  for (size_t at = 0; at < nodes_.size();) {
    const Node& node = nodes_[at];
    if (!std::ranges::equal(box, node.box, meet) ||
        (node.owner != kSeveralOwners && !wanted(node.owner))) {
      at = node.after;
      continue;
    }
    if (node.count <= kLeafItems) scan(std::span(items_).subspan(node.first, node.count));
    ++at;
  }
}

}  // namespace nicd
