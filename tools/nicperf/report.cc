#include "tools/nicperf/report.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "tools/nicperf/plan.h"

namespace nicperf {
namespace {

constexpr std::array kLatencyNames = {"min", "median", "p99", "p99_9", "max"};

double Gigabits(const Result& result) {
  return result.per_second() * result.test.bytes() * 8 / 1e9;
}

double RetriesPerSuccess(const Result& result) {
  uint64_t retries = 0;
  for (const wire::Tally& tally : result.tallies) retries += tally.retries();
  return static_cast<double>(retries) /
         static_cast<double>(std::max<uint64_t>(1, result.operations()));
}

std::string Grid(std::span<const Result> results, uint32_t bytes, const std::string& techniques) {
  std::map<uint32_t, std::map<uint32_t, double>> rates;
  for (const Result& result : results) {
    const Test& test = result.test;
    if (test.bytes() == bytes && Techniques(test) == techniques)
      rates[test.threads()][test.depth()] = result.per_second() / 1e6;
  }
  std::string text = absl::StrFormat("\nMop/s, %d bytes, %s\n%8s", bytes, techniques, "threads");
  for (const auto& [depth, rate] : rates.begin()->second)
    absl::StrAppendFormat(&text, " %11s", absl::StrCat("depth ", depth));
  for (const auto& [threads, row] : rates) {
    absl::StrAppendFormat(&text, "\n%8d", threads);
    for (const auto& [depth, rate] : row) absl::StrAppendFormat(&text, " %11.4g", rate);
  }
  return text + "\n";
}

}  // namespace

std::string TableHeader(const Test& test) {
  std::string text = absl::StrFormat("%10s %7s %5s %12s %9s %9s", "BYTES", "THREADS", "DEPTH",
                                     "OPERATIONS", "Gb/s", "Mop/s");
  if (test.latency())
    absl::StrAppendFormat(&text, " %9s %9s %9s %9s %9s", "MIN-us", "MEDIAN", "P99", "P99.9", "MAX");
  if (test.operation() == Test::CAS) absl::StrAppendFormat(&text, " %10s", "RETRIES/OP");
  return text + "  TECHNIQUES\n";
}

std::string TableRow(const Result& result) {
  const Test& test = result.test;
  const wire::Tally& first = result.tallies.front();
  std::string text =
      absl::StrFormat("%10d %7d %5d %12d %9.4g %9.4g", test.bytes(), test.threads(), test.depth(),
                      result.operations(), Gigabits(result), result.per_second() / 1e6);
  for (const uint64_t nanoseconds : first.latency_ns())
    absl::StrAppendFormat(&text, " %9.2f", static_cast<double>(nanoseconds) / 1000);
  if (test.operation() == Test::CAS)
    absl::StrAppendFormat(&text, " %10.2f", RetriesPerSuccess(result));
  return absl::StrCat(text, "  ", Techniques(test),
                      first.throttle() != 0 ? absl::StrCat(" (limit ", first.throttle(), ")") : "",
                      test.verify() ? ", verified\n" : "\n");
}

std::string DrawSweep(std::span<const Result> results) {
  constexpr double kLongestBar = 40;
  std::string text;
  std::set<std::pair<uint32_t, std::string>> drawn;
  double best = 1;
  for (const Result& result : results) {
    best = std::max(best, result.per_second());
    const Test& test = result.test;
    if (drawn.emplace(test.bytes(), Techniques(test)).second)
      text += Grid(results, test.bytes(), Techniques(test));
  }
  std::string group;
  for (const Result& result : results) {
    const Test& test = result.test;
    const std::string title = absl::StrFormat("%d bytes, %d thread(s), depth %d", test.bytes(),
                                              test.threads(), test.depth());
    if (std::exchange(group, title) != title) absl::StrAppend(&text, "\n", title, "\n");
    const std::string bar(static_cast<size_t>(result.per_second() / best * kLongestBar), '#');
    absl::StrAppendFormat(&text, "  %-26s |%s %.4g\n", Techniques(test), bar,
                          result.per_second() / 1e6);
  }
  return text;
}

std::string Json(std::span<const Result> results, std::span<const Nic> nics) {
  google::protobuf::Struct root;
  auto& devices = *(*root.mutable_fields())["devices"].mutable_list_value();
  for (const Nic& nic : nics) {
    auto& fields = *devices.add_values()->mutable_struct_value()->mutable_fields();
    fields["name"].set_string_value(nic.context->device->name);
    fields["port"].set_number_value(nic.port);
    fields["gid_index"].set_number_value(nic.gid_index);
    fields["mtu"].set_number_value(128 << nic.mtu);
  }
  auto& rows = *(*root.mutable_fields())["results"].mutable_list_value();
  for (const Result& result : results) {
    const Test& test = result.test;
    const wire::Tally& first = result.tallies.front();
    auto& fields = *rows.add_values()->mutable_struct_value()->mutable_fields();
    fields["op"].set_string_value(absl::AsciiStrToLower(Test::Operation_Name(test.operation())));
    fields["direction"].set_string_value(
        absl::AsciiStrToLower(Test::Direction_Name(test.direction())));
    fields["techniques"].set_string_value(Techniques(test));
    fields["verified"].set_bool_value(test.verify());
    const std::map<std::string, double> numbers = {
        {"bytes", test.bytes()},
        {"threads", test.threads()},
        {"depth", test.depth()},
        {"operations", result.operations()},
        {"operations_per_second", result.per_second()},
        {"gigabits_per_second", Gigabits(result)},
        {"retries_per_success", RetriesPerSuccess(result)}};
    for (const auto& [name, number] : numbers) fields[name].set_number_value(number);
    if (first.throttle() != 0) fields["throttle_limit"].set_number_value(first.throttle());
    for (int i = 0; i < first.latency_ns_size(); ++i) {
      fields[absl::StrCat("latency_", kLatencyNames[i], "_ns")].set_number_value(
          static_cast<double>(first.latency_ns(i)));
    }
  }
  std::string text;
  static_cast<void>(google::protobuf::util::MessageToJsonString(root, &text));
  return text + "\n";
}

}  // namespace nicperf
