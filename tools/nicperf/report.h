// Results as a table, a drawing or JSON.
#pragma once

#include <span>
#include <string>

#include "tools/nicperf/engine/session.h"

namespace nicperf {

std::string TableHeader(const Test& test);
std::string TableRow(const Result& result);

// For each size and technique a grid of threads by depth, then a bar for each test.
std::string DrawSweep(std::span<const Result> results);

std::string Json(std::span<const Result> results, std::span<const Nic> nics);

}  // namespace nicperf
