// What top shows: the change between two snapshots, as text.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace nicd::v1 {
class Stats;
}

namespace nicd::ctl {

using Lines = std::vector<std::string>;

// Tables, each beginning with its headings. Rates are for the time between the snapshots, which
// must come from one run of the daemon.
std::vector<Lines> RateTables(const v1::Stats& before, const v1::Stats& now);

// A title and the tables, within `rows` lines of `columns` characters. The longest table gives way
// first, and says how many rows it hides.
Lines Fit(const std::string& title, const std::vector<Lines>& tables, size_t rows, size_t columns);

}  // namespace nicd::ctl
