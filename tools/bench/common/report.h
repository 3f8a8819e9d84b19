// What a benchmark found, as a table or as JSON.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace nicd::bench {

// One value for each round.
using Series = std::vector<double>;

double Quantile(Series values, double fraction);
inline double Median(const Series& values) { return Quantile(values, 0.5); }

// Round by round, so that the machine's drift cancels.
Series Over(const Series& numerator, const Series& denominator);

class Report {
 public:
  void Note(std::string text) { notes_.push_back(std::move(text)); }
  void Add(std::string group, std::string name, std::string unit, Series values);
  void AddRatio(std::string key, Series values);

  void PrintTable() const;
  void PrintJson(const std::string& benchmark) const;

 private:
  struct Row {
    std::string group;
    std::string name;
    std::string unit;
    Series values;
  };
  std::vector<std::string> notes_;
  std::vector<Row> rows_;
  std::vector<Row> ratios_;
};

// A benchmark's main. `run` throws if anything goes wrong, a lost packet included.
int Main(int argc, char** argv, const std::string& name, const std::function<void(Report&)>& run);

}  // namespace nicd::bench
