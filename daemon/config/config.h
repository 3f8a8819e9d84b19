// nicd.toml. docs/guide/configuration.md is the manual.
#pragma once

#include <map>
#include <string>

#include "daemon/control/wanted.h"

namespace nicd {

inline constexpr size_t kMaxConfigBytes = 16 << 20;

struct Config {
  // The top-level keys that were given, each spelt as its flag is but with underscores.
  std::map<std::string, std::string> settings;
  Declared declared;
  std::vector<std::string> warnings;
};

// Checks all that can be checked without a device. An error begins "FILE:LINE: ".
absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& path, Names& names);
absl::StatusOr<Config> LoadConfig(const std::string& path, Names& names);

}  // namespace nicd
