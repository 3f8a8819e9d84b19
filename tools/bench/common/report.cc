#include "tools/bench/common/report.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace nicd::bench {
namespace {

std::string JsonString(const std::string& text) {
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string Spread(const Series& values) {
  if (values.size() < 2) return "";
  return absl::StrFormat("[%.4g, %.4g]", Quantile(values, 0.25), Quantile(values, 0.75));
}

}  // namespace

double Quantile(Series values, double fraction) {
  std::ranges::sort(values);
  const double place = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  const double above = values.at(std::min(below + 1, values.size() - 1));
  return values[below] + (above - values[below]) * (place - static_cast<double>(below));
}

Series Over(const Series& numerator, const Series& denominator) {
  Series ratios;
  for (size_t i = 0; i < numerator.size(); ++i) ratios.push_back(numerator[i] / denominator.at(i));
  return ratios;
}

void Report::Add(std::string group, std::string name, std::string unit, Series values) {
  rows_.push_back({std::move(group), std::move(name), std::move(unit), std::move(values)});
}

void Report::AddRatio(std::string key, Series values) {
  ratios_.push_back({"ratios", std::move(key), "", std::move(values)});
}

void Report::PrintTable() const {
  for (const std::string& note : notes_) absl::PrintF("%s\n", note);
  absl::PrintF("Medians of interleaved rounds, with their quartiles.\n");
  std::string group;
  for (const auto* rows : {&rows_, &ratios_}) {
    for (const Row& row : *rows) {
      if (std::exchange(group, row.group) != row.group) absl::PrintF("\n%s\n", group);
      absl::PrintF("  %-52s %9.4g %-13s %s\n", row.name, Median(row.values), row.unit,
                   Spread(row.values));
    }
  }
}

void Report::PrintJson(const std::string& benchmark) const {
  const auto note = [](std::string* out, const std::string& text) {
    out->append(JsonString(text));
  };
  const auto ratio = [](std::string* out, const Row& row) {
    absl::StrAppendFormat(out, "%s: %.4g", JsonString(row.name), Median(row.values));
  };
  const auto result = [](std::string* out, const Row& row) {
    absl::StrAppendFormat(
        out,
        R"({"group": %s, "name": %s, "unit": %s, "median": %.4g, "p25": %.4g, "p75": %.4g, "rounds": %d})",
        JsonString(row.group), JsonString(row.name), JsonString(row.unit), Median(row.values),
        Quantile(row.values, 0.25), Quantile(row.values, 0.75), row.values.size());
  };
  std::vector<Row> results = rows_;
  results.insert(results.end(), ratios_.begin(), ratios_.end());
  absl::PrintF(
      "{\"benchmark\": %s,\n \"notes\": [%s],\n \"ratios\": {%s},\n \"results\": [\n  %s]}\n",
      JsonString(benchmark), absl::StrJoin(notes_, ", ", note), absl::StrJoin(ratios_, ", ", ratio),
      absl::StrJoin(results, ",\n  ", result));
}

int Main(int argc, char** argv, const std::string& name, const std::function<void(Report&)>& run) {
  const bool json = argc == 2 && std::string(argv[1]) == "--json";
  if (argc > 1 && !json) {
    absl::FPrintF(stderr, "usage: ./dev bench %s [--json]\n", name);
    return 2;
  }
  signal(SIGPIPE, SIG_IGN);
  try {
    Report report;
    run(report);
    json ? report.PrintJson(name) : report.PrintTable();
    return 0;
  } catch (const std::exception& error) {
    absl::FPrintF(stderr, "bench %s: %s\n", name, error.what());
    return 1;
  }
}

}  // namespace nicd::bench
