// Lets a capture that resumes go on in the file that it was writing.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace nicd::ctl {

// Returns whether `path` is a file with a capture in it, and cuts off any half of a record that a
// killed writer left. Fails, and changes nothing, if its format or snap length is another.
absl::StatusOr<bool> PrepareToAppend(const std::string& path, uint32_t magic, uint32_t snap_length);

}  // namespace nicd::ctl
