// A TOML table whose keys may be written in any letter case, and with hyphens for underscores.
#pragma once

#include <toml++/toml.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace nicd::config {

// What to do with each key that a table may have.
using Keys = std::map<std::string, std::function<absl::Status(const toml::node&)>>;

// "FILE:LINE: " before the message, unless it has that already.
absl::Status At(const toml::source_region& where, const absl::Status& status);

// Refuses an unknown key, naming the nearest known one.
absl::Status ReadTable(const toml::table& table, const Keys& keys);

// Each of an array of tables, or the one table.
absl::Status ForEachTable(const toml::node& node,
                          const std::function<absl::Status(const toml::table&)>& read);

// A string, or a number's digits.
absl::StatusOr<std::string> Text(const toml::node& node);
// One such, or an array of them.
absl::StatusOr<std::vector<std::string>> Texts(const toml::node& node);
absl::StatusOr<bool> Truth(const toml::node& node);
absl::StatusOr<uint64_t> Count(const toml::node& node);
absl::StatusOr<uint64_t> Size(const toml::node& node);

}  // namespace nicd::config
