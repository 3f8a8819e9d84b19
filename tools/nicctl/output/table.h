// Aligned columns for a terminal.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace nicd::ctl {

class Table {
 public:
  // Converts implicitly, so that a row reads as a list of values.
  struct Cell {
    Cell(const std::string& value);  // Escaped; "-" when empty.
    Cell(const char* value) : Cell(std::string(value)) {}
    Cell(uint64_t value) : Cell(std::optional(value)) {}
    Cell(std::optional<uint64_t> value);  // "unavailable" when absent.

    std::string text;
    bool is_number = false;  // A column that holds one is aligned to the right.
  };

  Table(std::initializer_list<Cell> headings) : rows_{headings} {}

  // Takes one cell for each heading.
  void Add(std::initializer_list<Cell> row) { rows_.emplace_back(row); }

  // Empty when there are only headings.
  std::string Render() const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace nicd::ctl
