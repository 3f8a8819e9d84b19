// Text for messages, and from small system files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace nicd {

// Somebody else's text, quoted, escaped and cut short, so that it is safe in a log or terminal.
std::string Quoted(absl::string_view text);

// "64 MiB", "1.5 GiB".
std::string BytesText(uint64_t bytes);

// The first line of a file in /sys or /proc.
std::optional<std::string> ReadLine(const std::string& path);
std::optional<uint64_t> ReadNumber(const std::string& path);

// Sorted; empty if the directory cannot be read.
std::vector<std::string> ListDirectory(const std::string& path);

}  // namespace nicd
