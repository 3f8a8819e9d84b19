// Turns descriptors into entries. An entry is its descriptor, with the offset made a pointer, and
// 16 bytes of the view's.
#pragma once

#include <nicd/nicd.h>

#include <cstddef>
#include <span>

#include "shm/descriptor.h"

namespace nicd::lib {

static_assert(sizeof(nicd_entry) == 48 && offsetof(nicd_entry, data) == 0);
static_assert(offsetof(nicd_entry, nanoseconds) == offsetof(shm::Descriptor, nanoseconds));
static_assert(offsetof(nicd_entry, length) == offsetof(shm::Descriptor, length));
static_assert(offsetof(nicd_entry, hash) == offsetof(shm::Descriptor, hash));
static_assert(offsetof(nicd_entry, rule) == offsetof(shm::Descriptor, rule));
static_assert(offsetof(nicd_entry, flags) == offsetof(shm::Descriptor, flags));
static_assert(offsetof(nicd_entry, region) == offsetof(shm::Descriptor, region));
static_assert(offsetof(nicd_entry, id) == 32 && offsetof(nicd_entry, queue) == 40);
static_assert(offsetof(nicd_entry, memory) == 42 && offsetof(nicd_entry, reason) == 44);

// What the view adds to the first descriptor of a run.
struct Stamp {
  uint64_t base;  // Of region 0.
  uint64_t id;    // Counts up from there.
  uint64_t last_word;
};

// Pointers to vectors are not `auto`, which would forget that they may be unaligned.
//
// Both converters treat every descriptor as a packet in region 0, and return the OR of their last
// words, which has the flags and the region.
struct PlainConverter {
  static uint64_t Convert(std::span<const shm::Descriptor> run, const Stamp& stamp,
                          nicd_entry* out) {
    using Words [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uint64_t;
    const Words* from = reinterpret_cast<const Words*>(run.data());
    Words* to = reinterpret_cast<Words*>(out);
    const Words base = {stamp.base, 0};
    Words ours = {stamp.id, stamp.last_word};
    Words seen = {};
    for (size_t i = 0; i < run.size(); ++i, from += 2, to += 3) {
      const Words second = from[1];
      to[0] = from[0] + base;
      to[1] = second;
      to[2] = ours;
      seen |= second;
      ours += Words{1, 0};
    }
    return seen[1];
  }
};

#if defined(__x86_64__)
// Two entries are three stores, where the plain converter takes six.
struct Avx2Converter {
  [[gnu::target("avx2")]] static uint64_t Convert(std::span<const shm::Descriptor> run,
                                                  const Stamp& stamp, nicd_entry* out) {
    using Words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = uint64_t;
    using Half [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uint64_t;
    const Words* from = reinterpret_cast<const Words*>(run.data());
    const Words base = {stamp.base, 0, 0, 0};
    const Words first_ours = {stamp.id, stamp.last_word};
    Words ours = __builtin_shufflevector(first_ours, first_ours, 0, 1, 0, 1) + Words{0, 0, 1, 0};
    Words seen = {};
    const auto one = [&] [[gnu::target("avx2")]] () {
      seen |= *from;
      *reinterpret_cast<Words*>(out) = *from++ + base;
      *reinterpret_cast<Half*>(&out++->id) = Half{ours[0], ours[1]};
      ours += Words{1, 0, 1, 0};
    };
    const Words* const last = from + run.size() - 1;
    // A store that straddles two cache lines takes twice as long, which adds up in a long run.
    if (run.size() > 32 && reinterpret_cast<uintptr_t>(out) % sizeof(Words) != 0) one();
    for (; from < last; from += 2, out += 2) {
      const Words first = from[0] + base;
      const Words second = from[1] + base;
      Words* to = reinterpret_cast<Words*>(out);
      to[0] = first;
      to[1] = __builtin_shufflevector(ours, second, 0, 1, 4, 5);
      to[2] = __builtin_shufflevector(second, ours, 2, 3, 6, 7);
      seen |= first | second;
      ours += Words{2, 0, 2, 0};
    }
    if (from == last) one();
    return seen[3];
  }
};
#endif

}  // namespace nicd::lib
