#include "daemon/config/match.h"

#include "base/text.h"
#include "proto/match/rules.h"

namespace nicd::config {

// Each key is tried alone at once, so that an error has its own line.
absl::Status MatchKeys::ReadList(List list, const toml::node& node) {
  NICD_ASSIGN_OR_RETURN(match_.*list, Texts(node));
  if ((match_.*list).empty())
    return Invalid("the list is empty, which would match everything; fill or remove it");
  for (std::string& file : match_.dst_file) {
    file = directory_ / file;
    if (std::error_code ignored; std::filesystem::is_other(file, ignored))
      return Invalid(Quoted(file), " is no ordinary file, and could not be read again");
  }
  MatchOptions alone;
  if (list != &MatchOptions::ethertype && list != &MatchOptions::tcp) alone.udp = {"any"};
  alone.*list = match_.*list;
  std::vector<std::string> warnings;
  NICD_ASSIGN_OR_RETURN(const std::vector<v1::Rule> rules, ExpandRules(alone, warnings));
  for (const std::string& warning : warnings)
    warnings_.push_back(Message(At(node.source(), Invalid(warning))));
  return ParseRules({rules.begin(), rules.end()}).status();
}

void MatchKeys::AddTo(Keys& keys) {
  const std::map<std::string, List> lists = {
      {"udp", &MatchOptions::udp},           {"tcp", &MatchOptions::tcp},
      {"src_port", &MatchOptions::src_port}, {"dst", &MatchOptions::dst},
      {"dst_file", &MatchOptions::dst_file}, {"src", &MatchOptions::src},
      {"vlan", &MatchOptions::vlan},         {"dst_mac", &MatchOptions::dst_mac},
      {"src_mac", &MatchOptions::src_mac},   {"ethertype", &MatchOptions::ethertype}};
  for (const auto& [key, list] : lists)
    keys[key] = std::bind_front(&MatchKeys::ReadList, this, list);
  for (const auto& entry : {std::pair("all", &match_.all), std::pair("no_join", &match_.no_join)}) {
    keys[entry.first] = [field = entry.second](const toml::node& node) {
      NICD_ASSIGN_OR_RETURN(*field, Truth(node));
      return absl::OkStatus();
    };
  }
  keys["queue"] = [this](const toml::node& node) {
    NICD_ASSIGN_OR_RETURN(match_.queue, Count(node));
    return absl::OkStatus();
  };
}

absl::Status MatchKeys::AppendRules(RuleProtos& rules) const {
  std::vector<std::string> given_already;
  NICD_ASSIGN_OR_RETURN(const std::vector<v1::Rule> more, ExpandRules(match_, given_already));
  rules.Add(more.begin(), more.end());
  return ParseRules(static_cast<size_t>(rules.size()) > kMaxRulesPerFlow
                        ? rules
                        : RuleProtos(more.begin(), more.end()))
      .status();
}

}  // namespace nicd::config
