#include "daemon/config/section.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/size.h"
#include "base/spelling.h"
#include "base/text.h"
#include "proto/match/parse.h"

namespace nicd::config {

absl::Status At(const toml::source_region& where, const absl::Status& status) {
  const std::string file = (where.path ? *where.path : "") + ":";
  if (status.ok() || absl::StartsWith(status.message(), file)) return status;
  return Invalid(file, where.begin.line, ": ", status.message());
}

absl::Status ReadTable(const toml::table& table, const Keys& keys) {
  std::set<std::string> seen;
  for (const auto& [written, value] : table) {
    std::string key = absl::AsciiStrToLower(std::string(written.str()));
    std::ranges::replace(key, '-', '_');
    const auto known = keys.find(key);
    if (known == keys.end()) {
      const auto nearest = std::ranges::min_element(
          keys, {}, [&](const auto& entry) { return EditDistance(key, entry.first); });
      return At(written.source(), Invalid("unknown key ", Quoted(std::string(written.str())),
                                          "; did you mean '", nearest->first, "'?"));
    }
    if (!seen.insert(key).second && !value.is_array_of_tables()) {
      return At(written.source(), Invalid("'", key, "' is given twice; keep one"));
    }
    const absl::Status status = known->second(value);
    NICD_RETURN_IF_ERROR(At(written.source(), value.is_table() || value.is_array_of_tables()
                                                  ? status
                                                  : WithContext(key, status)));
  }
  return absl::OkStatus();
}

absl::Status ForEachTable(const toml::node& node,
                          const std::function<absl::Status(const toml::table&)>& read) {
  if (const toml::table* table = node.as_table()) return At(table->source(), read(*table));
  if (!node.is_array()) return Invalid("this must be a table, under a heading in double brackets");
  for (const toml::node& element : *node.as_array())
    NICD_RETURN_IF_ERROR(ForEachTable(element, read));
  return absl::OkStatus();
}

absl::StatusOr<std::string> Text(const toml::node& node) {
  if (node.is_integer()) return absl::StrCat(node.as_integer()->get());
  if (node.is_floating_point()) return absl::StrCat(node.as_floating_point()->get());
  if (!node.is_string()) return Invalid("write one string or number here");
  const std::string text(absl::StripAsciiWhitespace(node.as_string()->get()));
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return Invalid(Quoted(text), " has a control character; remove it");
  return text;
}

absl::StatusOr<std::vector<std::string>> Texts(const toml::node& node) {
  std::vector<std::string> texts;
  if (!node.is_array()) {
    NICD_ASSIGN_OR_RETURN(texts.emplace_back(), Text(node));
    return texts;
  }
  for (const toml::node& element : *node.as_array()) {
    NICD_ASSIGN_OR_RETURN(texts.emplace_back(), Text(element));
  }
  return texts;
}

absl::StatusOr<bool> Truth(const toml::node& node) {
  if (node.is_boolean()) return node.as_boolean()->get();
  return Invalid("write true or false, without quotes");
}

absl::StatusOr<uint64_t> Count(const toml::node& node) {
  NICD_ASSIGN_OR_RETURN(const std::string text, Text(node));
  return ParseNumber(text, "the number", 0, UINT32_MAX);
}

absl::StatusOr<uint64_t> Size(const toml::node& node) {
  NICD_ASSIGN_OR_RETURN(const std::string text, Text(node));
  return ParseSize(text);
}

}  // namespace nicd::config
