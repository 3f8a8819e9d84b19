#include "daemon/drivers/mlx5/placement.h"

#include <bit>
#include <optional>

namespace nicd::mlx5 {
namespace {

// Linux's MLX5_FS_MAX_ENTRIES and MLX5_FS_MAX_TYPES.
constexpr uint32_t kTableEntries = 65536;
constexpr uint32_t kLargeGroups = 6;
constexpr uint32_t kLargeGroupEntries = kTableEntries / (kLargeGroups + 1);
constexpr uint32_t kLoneEntries = kTableEntries - kLargeGroups * kLargeGroupEntries;

// A mask with this many lone entries has earned a large group. The pieces of a few port ranges,
// which have many masks and few entries for each, stay below it.
constexpr uint32_t kLoneEntriesPerMask = 64;

// Equal for two patterns exactly when the card's masks for them are. It keeps the ports of TCP and
// UDP, and the addresses of the two families, in different places.
Pattern ShapeOf(const Pattern& pattern) {
  Pattern shape = {.value = {}, .mask = pattern.mask};
  if ((pattern.mask.traits & Key::kHasPorts) != 0) shape.value.protocol = pattern.value.protocol;
  if (pattern.mask.dst_ip != IpBytes{} || pattern.mask.src_ip != IpBytes{}) {
    shape.value.ethertype = pattern.value.ethertype;
  }
  return shape;
}

}  // namespace

Placement::Use Placement::Table::Of(const Pattern& shape) const {
  const auto found = shapes.find(shape);
  return found != shapes.end() ? found->second : Use{};
}

// Entries keep to the first table for as long as that is cheap, since each table that is in use
// costs a packet that passes it a look-up.
uint16_t Placement::Choose(const Pattern& shape, uint16_t open) const {
  const auto first_that = [&](auto suits) -> std::optional<uint16_t> {
    for (size_t priority = 0; priority < tables_.size(); ++priority) {
      if ((open >> priority & 1) != 0 && suits(tables_[priority])) return priority;
    }
    return std::nullopt;
  };
  const auto has_large_group = [&](const Table& table) {
    const Use use = table.Of(shape);
    return use.grouped < use.groups * kLargeGroupEntries;
  };
  const auto has_spare_group = [](const Table& table) { return table.groups < kLargeGroups; };
  const auto has_room = [](const Table& table) { return table.alone < kLoneEntries; };

  if (const auto priority = first_that(has_large_group)) return *priority;
  const uint16_t first = std::countr_zero(open);
  const Table& home = tables_[first];
  if (has_room(home) && home.Of(shape).alone < kLoneEntriesPerMask) return first;
  if (const auto priority = first_that(has_spare_group)) return *priority;
  return first_that(has_room).value_or(first);
}

std::unique_ptr<Placement::Seat> Placement::Take(const Pattern& pattern, uint16_t open) {
  const Pattern shape = ShapeOf(pattern);
  return std::unique_ptr<Seat>(new Seat(*this, Choose(shape, open), shape));
}

Placement::Seat::Seat(Placement& owner, uint16_t priority, const Pattern& shape)
    : owner_(owner), priority_(priority), shape_(shape) {
  Table& table = owner_.tables_[priority_];
  Use& use = table.shapes[shape_];
  if (use.grouped == use.groups * kLargeGroupEntries && table.groups < kLargeGroups) {
    ++use.groups;
    ++table.groups;
  }
  alone_ = use.grouped == use.groups * kLargeGroupEntries;
  ++(alone_ ? use.alone : use.grouped);
  table.alone += alone_;
}

Placement::Seat::~Seat() {
  Table& table = owner_.tables_[priority_];
  Use& use = table.shapes[shape_];
  --(alone_ ? use.alone : use.grouped);
  table.alone -= alone_;
  if (use.groups > 0 && use.grouped == (use.groups - 1) * kLargeGroupEntries) {
    --use.groups;
    --table.groups;
  }
  if (use.grouped == 0 && use.alone == 0) table.shapes.erase(shape_);
}

}  // namespace nicd::mlx5
