// The objects that firmware keeps, by kind and number, and which of them uses which.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/pci/firmware/bits.h"

namespace nicsim {

enum class Kind {
  kUar,
  kPd,
  kXrcDomain,
  kTransportDomain,
  kQueueCounter,
  kFlowCounter,
  kEq,
  kMkey,
  kCq,
  kSharedRq,
  kRq,
  kTis,
  kSq,
  kQp,
  kRqt,
  kTir,
  kFlowTable,
  kFlowGroup,
};

class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  virtual ~Resource() { StopUsing(); }

  // Keeps `other` from being destroyed while this object needs it. Returns `other`.
  template <typename T>
  T& Use(T& other) {
    Resource& used = other;
    uses_.push_back(&used);
    ++used.users_;
    return other;
  }
  void StopUsing(Resource& other);
  void StopUsing();

  bool used() const { return users_ > 0; }

  uint32_t number = 0;

 private:
  uint32_t users_ = 0;
  std::vector<Resource*> uses_;
};

template <Kind which>
struct ResourceOf : Resource {
  static constexpr Kind kKind = which;
};

// A call that cannot be met throws Refusal.
class Resources {
 public:
  explicit Resources(Hardware& hardware) : hardware_(hardware) {}
  ~Resources();

  // An object with its number, which the store does not yet have. Numbers come round as late as
  // they can, so that one that has been destroyed is not mistaken for a newer one.
  template <typename T>
  std::unique_ptr<T> Make() {
    auto made = std::make_unique<T>();
    made->number = NextNumber(T::kKind);
    return made;
  }

  template <typename T>
  uint32_t Keep(std::unique_ptr<T> made) {
    return Keep(T::kKind, std::move(made));
  }

  template <typename T>
  T* Find(uint32_t number) const {
    return static_cast<T*>(Find(T::kKind, number));
  }

  template <typename T>
  T& Get(uint32_t number) const {
    return static_cast<T&>(Get(T::kKind, number));
  }

  template <typename T, typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [number, one] : ShelfOf(T::kKind).objects) visit(static_cast<T&>(*one));
  }

  void Destroy(Kind kind, uint32_t number);

 private:
  struct Shelf {
    std::map<uint32_t, std::unique_ptr<Resource>> objects;
    uint32_t made = 0;
  };
  static constexpr size_t kKinds = static_cast<size_t>(Kind::kFlowGroup) + 1;

  const Shelf& ShelfOf(Kind kind) const { return shelves_[static_cast<size_t>(kind)]; }
  Shelf& ShelfOf(Kind kind) { return shelves_[static_cast<size_t>(kind)]; }
  uint32_t NextNumber(Kind kind);
  uint32_t Keep(Kind kind, std::unique_ptr<Resource> made);
  Resource* Find(Kind kind, uint32_t number) const;
  Resource& Get(Kind kind, uint32_t number) const;
  void Count(Kind kind, int change);

  Hardware& hardware_;
  std::array<Shelf, kKinds> shelves_;
};

}  // namespace nicsim
