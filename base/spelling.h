// Which known word a mistyped one was meant to be.
#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace nicd {

// Levenshtein's distance. Only the first 64 letters of `typed` count, which bounds the work.
size_t EditDistance(absl::string_view typed, absl::string_view known);

}  // namespace nicd
