// The TOML parser recurses once for each level of a file, and bounds only some ways to nest.
#pragma once

#include <string>

#include "base/status.h"

namespace nicd::config {

// For brackets and braces, and again for the dotted parts of one key. A real file has 3 or fewer.
inline constexpr int kMaxNesting = 16;

// An error begins "FILE:LINE: ".
absl::Status CheckNesting(absl::string_view text, const std::string& path);

// The length of the string with which `text` begins. One that is not closed is the parser's affair.
size_t StringLength(absl::string_view text);

}  // namespace nicd::config
