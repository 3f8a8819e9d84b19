// The keys that make rules, which a [[flow]] and a [[flow.rule]] share.
#pragma once

#include <filesystem>

#include "daemon/config/section.h"
#include "daemon/control/spec.h"
#include "proto/match/options.h"

namespace nicd::config {

class MatchKeys {
 public:
  // Relative paths start at `directory`. Each warning begins "FILE:LINE: ".
  MatchKeys(const std::filesystem::path& directory, std::vector<std::string>& warnings)
      : directory_(directory), warnings_(warnings) {}

  void AddTo(Keys& keys);

  // Once the table has been read.
  bool any() const { return match_ != MatchOptions{}; }
  absl::Status AppendRules(RuleProtos& rules) const;

 private:
  using List = std::vector<std::string> MatchOptions::*;
  absl::Status ReadList(List list, const toml::node& node);

  const std::filesystem::path& directory_;
  std::vector<std::string>& warnings_;
  MatchOptions match_;
};

}  // namespace nicd::config
