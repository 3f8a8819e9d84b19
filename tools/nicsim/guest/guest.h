// An emulated machine with the card in it, no network, and the host's files under a layer that is
// thrown away.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tools/nicsim/options.h"

namespace nicsim {

struct Guest {
  static constexpr size_t kMaxShares = 8;

  struct Outcome {
    int status;
    std::string complaint;
  };

  // Boots it and serves the card until it ends. Once only: its threads stay. Throws Error.
  Outcome Run() const;

  Options card{.ports = 2};
  std::string image_maker;  // The path of image.sh.
  std::string kernel = "default";
  uint32_t memory_mib = 2048;
  uint32_t cpus = 2;
  std::vector<std::string> shares;
  bool systemd = false;
  std::optional<std::chrono::seconds> timeout;
  std::string kernel_log;
  std::string control_socket;
  std::vector<std::string> command;  // Empty for a shell.
};

}  // namespace nicsim
