// Logging, through spdlog, whose headers are slow to compile. Never from a poller.
#pragma once

#include <optional>

#include "absl/strings/str_cat.h"

namespace nicd::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// debug, info, warning or error, in any letter case.
std::optional<Level> ParseLevel(absl::string_view name);

// Logs to standard error from `level` up.
void Configure(Level level);
void Write(Level level, absl::string_view text);

template <typename... Parts>
void Debug(const Parts&... parts) {
  Write(Level::kDebug, absl::StrCat(parts...));
}
template <typename... Parts>
void Info(const Parts&... parts) {
  Write(Level::kInfo, absl::StrCat(parts...));
}
template <typename... Parts>
void Warn(const Parts&... parts) {
  Write(Level::kWarning, absl::StrCat(parts...));
}
template <typename... Parts>
void Error(const Parts&... parts) {
  Write(Level::kError, absl::StrCat(parts...));
}

}  // namespace nicd::log
