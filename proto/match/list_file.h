// A file that lists groups and their ports, as typed, pasted from a document or saved from a
// spreadsheet. docs/reference/nicctl.md has the forms.
#pragma once

#include <string>
#include <vector>

#include "proto/match/endpoint.h"

namespace nicd {

inline constexpr size_t kMaxListBytes = 4 << 20;

// An error begins "FILE:LINE: ".
absl::StatusOr<std::vector<Endpoint>> ParseList(absl::string_view contents,
                                                const std::string& path);
absl::StatusOr<std::vector<Endpoint>> ReadList(const std::string& path);

}  // namespace nicd
