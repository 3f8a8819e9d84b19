#include "tools/nicsim/pci/firmware/resources.h"

#include <optional>

#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

struct Traits {
  const char* name;
  uint32_t first;
  uint32_t count;
  std::optional<Object> counted_as;
};

// In the order of Kind. A doorbell names an SQ or a QP by number alone, so theirs differ.
constexpr Traits kTraits[] = {
    {"UAR", Firmware::kFirstUar,
     ConfigSpace::kBarBytes / Firmware::kUarBytes - Firmware::kFirstUar},
    {"PD", 0x10, 1 << 16, Object::kPd},
    {"XRC domain", 0x20, 1 << 16},
    {"transport domain", 0x30, 1 << 16},
    {"queue counter", 1, 255},
    {"flow counter", 0x40, 0xffff, Object::kCounters},
    {"EQ", 4, 64},
    {"memory key", 0x1000, (1 << 24) - 0x1000, Object::kMr},
    {"CQ", 0x400, 1 << 16, Object::kCq},
    {"shared RQ", 0x50, 1 << 16},
    {"RQ", 0x20400, 0xfc00, Object::kWq},
    {"TIS", 0x60, 1 << 16},
    {"SQ", 0x10200, 0xfe00, Object::kQp},
    {"QP", 0x100, 0xff00, Object::kQp},
    {"RQT", 0x70, 1 << 16, Object::kTable},
    {"TIR", 0x80, 1 << 16, Object::kQp},
    {"flow table", 0x90, 1 << 16},
    {"flow group", 0xa0, 1 << 22},
};

const Traits& TraitsOf(Kind kind) { return kTraits[static_cast<size_t>(kind)]; }

std::string NameOf(Kind kind, uint32_t number) {
  return TraitsOf(kind).name + (" " + std::to_string(number));
}

}  // namespace

void Resource::StopUsing(Resource& other) {
  uses_.erase(std::ranges::find(uses_, &other));
  --other.users_;
}

void Resource::StopUsing() {
  for (Resource* used : std::exchange(uses_, {})) --used->users_;
}

// Each kind uses only itself and earlier ones.
Resources::~Resources() {
  for (size_t kind = kKinds; kind-- > 0;) {
    auto& objects = shelves_[kind].objects;
    for (const auto& [number, object] : objects) object->StopUsing();
    Count(static_cast<Kind>(kind), -static_cast<int>(objects.size()));
    objects.clear();
  }
}

void Resources::Count(Kind kind, int change) {
  if (const auto object = TraitsOf(kind).counted_as) {
    hardware_.stats.objects[static_cast<size_t>(*object)] += change;
  }
}

uint32_t Resources::NextNumber(Kind kind) {
  const Traits& traits = TraitsOf(kind);
  Shelf& shelf = ShelfOf(kind);
  const bool fails = traits.counted_as && hardware_.creations.Fails(*traits.counted_as);
  Require(!fails && shelf.objects.size() < traits.count, "there are too many", Refusal::kLimit);
  while (true) {
    const uint32_t number = traits.first + shelf.made++ % traits.count;
    if (!shelf.objects.contains(number)) return number;
  }
}

uint32_t Resources::Keep(Kind kind, std::unique_ptr<Resource> made) {
  const uint32_t number = made->number;
  ShelfOf(kind).objects.emplace(number, std::move(made));
  Count(kind, +1);
  return number;
}

Resource* Resources::Find(Kind kind, uint32_t number) const {
  const auto found = ShelfOf(kind).objects.find(number);
  return found != ShelfOf(kind).objects.end() ? found->second.get() : nullptr;
}

Resource& Resources::Get(Kind kind, uint32_t number) const {
  if (Resource* found = Find(kind, number)) return *found;
  throw Refusal{Refusal::kBadResource, "there is no " + NameOf(kind, number)};
}

void Resources::Destroy(Kind kind, uint32_t number) {
  if (Get(kind, number).used()) {
    throw Refusal{Refusal::kBadResourceState, "another object still uses " + NameOf(kind, number)};
  }
  ShelfOf(kind).objects.erase(number);
  Count(kind, -1);
}

}  // namespace nicsim
