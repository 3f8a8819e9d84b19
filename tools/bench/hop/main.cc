// `./dev bench hop`: from a poller to a reader in another process, against other ways to get there.
#include <algorithm>
#include <list>
#include <map>

#include "tools/bench/hop/race.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 41;
constexpr int kLatencyRounds = 13;

using Runners = std::list<Runner>;
using Rates = std::map<std::string, Series>;  // By family: those of its best setting.

Rates Race(const std::map<std::string, Runners*>& families, uint32_t bytes, Report& report) {
  std::map<const Runner*, Series> rates;
  for (int round = -1; round < kRounds; ++round) {
    for (const auto& [family, runners] : families) {
      for (Runner& runner : *runners)
        round < 0 ? runner.Calibrate(bytes) : rates[&runner].push_back(runner.MeasureMpps());
    }
  }
  const std::string group =
      bytes == 0 ? "descriptors only" : absl::StrCat(bytes, " bytes written, 8 read");
  Rates best;
  for (const auto& [family, runners] : families) {
    for (const Runner& runner : *runners) {
      report.Add(group, runner.name(), "Mpps", rates[&runner]);
      if (best[family].empty() || Median(rates[&runner]) > Median(best[family]))
        best[family] = rates[&runner];
    }
  }
  return best;
}

void MeasureLatency(Runner& ours, Report& report) {
  Runner line("one cache line", CacheLine());
  struct Case {
    std::string name;
    Runner& runner;
    Order order;
    std::array<Series, 3> nanoseconds;
  };
  std::array cases = {Case{"one cache line", line, {Order::Kind::kLatency, 0, 10000}},
                      Case{"nicd, spinning", ours, {Order::Kind::kLatency, 0, 10000}},
                      Case{"nicd, sleeping", ours, {Order::Kind::kSleepingLatency, 0, 1000}}};
  for (int round = 0; round < kLatencyRounds; ++round) {
    for (Case& one : cases) {
      const Outcome outcome = one.runner.Run(one.order);
      const std::array ticks = {outcome.per_packet, outcome.p99, outcome.p999};
      for (size_t i = 0; i < ticks.size(); ++i)
        one.nanoseconds[i].push_back(ticks[i] / TicksPerNanosecond());
    }
  }
  for (const Case& one : cases) {
    constexpr std::array kNames = {": median", ": p99", ": p99.9"};
    for (size_t i = 0; i < kNames.size(); ++i)
      report.Add("one way, alone", one.name + kNames[i], "ns", one.nanoseconds[i]);
  }
  report.AddRatio("floor_latency_over_ours",
                  Over(cases[0].nanoseconds[0], cases[1].nanoseconds[0]));
}

Runners StartMemif(uint32_t buffer_bytes, const std::string& scratch) {
  Runners runners;
  runners.emplace_back("memif, copying", Memif(ZeroCopy::kNeither, buffer_bytes, scratch));
  runners.emplace_back("memif, zero-copy sender", Memif(ZeroCopy::kSender, buffer_bytes, scratch));
  runners.emplace_back("memif, zero-copy receiver",
                       Memif(ZeroCopy::kReceiver, buffer_bytes, scratch));
  return runners;
}

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note("Two processes on two cores, with no card: a loop writes the packets.");
  const ScratchDirectory scratch;
  const Worker broker("iceoryx's broker", TwoCores()[0], IceoryxBroker(scratch.path()));
  Runners ours;
  Runners bare;
  Runners iceoryx;
  ours.emplace_back("nicd", Ours(scratch.path()));
  for (const uint32_t entries : {1024, 4096, 32768})
    bare.emplace_back(absl::StrCat("bare ring of ", entries), BareRing(entries));
  iceoryx.emplace_back("iceoryx", Iceoryx());
  Runners memif = StartMemif(2048, scratch.path());

  Rates descriptors = Race({{"ours", &ours}, {"bare", &bare}, {"memif", &memif}}, 0, report);
  Rates payload = Race({{"ours", &ours}, {"bare", &bare}, {"memif", &memif}, {"iceoryx", &iceoryx}},
                       64, report);
  const Series bare_descriptors = Over(descriptors["ours"], descriptors["bare"]);
  const Series bare_payload = Over(payload["ours"], payload["bare"]);
  report.AddRatio("ours_over_memif_descriptors", Over(descriptors["ours"], descriptors["memif"]));
  report.AddRatio("ours_over_memif_payload", Over(payload["ours"], payload["memif"]));
  report.AddRatio("ours_over_iceoryx", Over(payload["ours"], payload["iceoryx"]));
  report.AddRatio("ours_over_bare_ring", Median(bare_descriptors) < Median(bare_payload)
                                             ? bare_descriptors
                                             : bare_payload);
  report.AddRatio("ours_over_bare_ring_descriptors", bare_descriptors);
  report.AddRatio("ours_over_bare_ring_payload", bare_payload);

  for (const uint32_t bytes : {1500, 9000}) {
    if (bytes == 9000) memif = StartMemif(9216, scratch.path());
    Rates large = Race({{"ours", &ours}, {"memif", &memif}, {"iceoryx", &iceoryx}}, bytes, report);
    report.AddRatio(absl::StrCat("ours_over_memif_payload_", bytes),
                    Over(large["ours"], large["memif"]));
    report.AddRatio(absl::StrCat("ours_over_iceoryx_", bytes),
                    Over(large["ours"], large["iceoryx"]));
  }
  MeasureLatency(ours.front(), report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "hop", nicd::bench::Run); }
