// A doorbell register of a UAR page. It is plain memory here, so only the latest writes are seen.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace nicsim {

struct DoorbellRegister {
  // Libraries alternate between a register's two halves, and may map its page in two ways.
  static constexpr size_t kPlaces = 4;
  using Values = std::array<uint64_t, kPlaces>;

  Values Read() const {
    Values values{};
    for (size_t i = 0; i < kPlaces; ++i) values[i] = __atomic_load_n(places[i], __ATOMIC_ACQUIRE);
    return values;
  }

  std::array<const uint64_t*, kPlaces> places{};
  uint32_t queues = 0;
  bool rung = false;
};

}  // namespace nicsim
