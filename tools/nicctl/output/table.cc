#include "tools/nicctl/output/table.h"

#include <algorithm>

#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

size_t CountCharacters(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Table::Cell::Cell(const std::string& value) : text(value.empty() ? "-" : Printable(value)) {}

Table::Cell::Cell(std::optional<uint64_t> value)
    : text(value ? std::to_string(*value) : "unavailable"), is_number(true) {}

std::string Table::Render() const {
  if (rows_.size() == 1) return "";
  struct Column {
    size_t width = 0;
    bool right = false;
  };
  std::vector<Column> columns(rows_.front().size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      Column& column = columns.at(i);
      column.width = std::max(column.width, CountCharacters(row[i].text));
      column.right |= row[i].is_number;
    }
  }
  std::string out;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t padding = columns[i].width - CountCharacters(row[i].text);
      if (columns[i].right) out.append(padding, ' ');
      out += row[i].text;
      if (i + 1 < row.size()) out.append((columns[i].right ? 0 : padding) + 2, ' ');
    }
    out += '\n';
  }
  return out;
}

}  // namespace nicd::ctl
