// The ways of receiving that the campaign runs on.
#pragma once

#include <cstdint>
#include <string_view>

namespace nicd::soak {

struct Setup {
  enum class Driver { kMlx5, kXdp, kFile };

  std::string_view name;
  Driver driver;
  const char* rx_mode;
  bool compress;
  uint32_t pool_bytes_per_packet;  // At least the stream's average.
  uint32_t share;  // Of a run's packets and faults. Those that are slow to feed get less.
};

inline constexpr Setup kSetups[] = {
    {"striding", Setup::Driver::kMlx5, "striding", false, 512, 30},
    {"compressed", Setup::Driver::kMlx5, "striding", true, 512, 22},
    {"striding-scatter", Setup::Driver::kMlx5, "striding-scatter", false, 4096, 10},
    {"legacy", Setup::Driver::kMlx5, "legacy", false, 16384, 5},
    {"verbs", Setup::Driver::kMlx5, "verbs", false, 16384, 5},
    {"xdp", Setup::Driver::kXdp, "auto", false, 256, 8},
    {"file", Setup::Driver::kFile, "", false, 256, 20},
};

}  // namespace nicd::soak
