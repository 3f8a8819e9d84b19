// What release 0.1.0 accepted in nicd.toml, and so must still open. Each use gets a warning.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"

namespace nicd::config {

// Puts quotes around the values in `buffer = 64M`, which is not TOML, and in `ethertype = 88e1`,
// which TOML would take for 880. The lines keep their numbers.
std::string QuoteBareValues(absl::string_view text, const std::string& path,
                            std::vector<std::string>& warnings);

// A user or a group that does not exist as written may exist in lower case.
absl::StatusOr<std::string> ResolveName(
    const std::string& name, const std::function<absl::Status(const std::string&)>& exists,
    const std::function<void(const std::string&)>& warn);

}  // namespace nicd::config
