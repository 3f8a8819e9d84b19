// nicd's command line.
#pragma once

#include <string>
#include <variant>

#include "daemon/util/log.h"

namespace nicd {

struct Options {
  std::string run_dir;
  std::string state_dir;
  std::string cores;
  std::string admin_group;
  log::Level log_level = log::Level::kInfo;
};

// The options, or the status to exit with once help or an error has been printed.
std::variant<Options, int> ParseOptions(int argc, const char* const* argv);

}  // namespace nicd
