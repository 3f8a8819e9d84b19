// What the launcher tells the library that it preloads, through files in the tree.
#pragma once

#include <cstdint>
#include <string>

#include "tools/nicsim/options.h"

namespace nicsim {

inline constexpr char kTreeVariable[] = "NICSIM_TREE";

struct Launch {
  // Both throw Error.
  void Save(const std::string& tree) const;
  static Launch Load(const std::string& tree);

  Options options;  // Its netdev, if any, is the cable.
  std::string control_socket;
  bool replay = false;
  uint64_t rate = 10'000;  // Frames a second.
  uint64_t loops = 0;      // 0 for ever.
  uint64_t delay_ms = 0;   // From the first flow rule to the first frame.
};

}  // namespace nicsim
