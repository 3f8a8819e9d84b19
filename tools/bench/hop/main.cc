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

// A host may move a virtual machine's cores apart at any time. Cores that share a cache pass a line
// in well under this, and others take well over.
constexpr double kFarNanoseconds = 150;
constexpr char kLine[] = "one cache line";

// The rates have one more family, kLine: that line's time in each round.
Rates Race(const std::map<std::string, Runners*>& families, uint32_t bytes, Runner& line,
           Report& report) {
  std::map<const Runner*, Series> rates;
  Rates best;
  for (int round = -1; round < (bytes <= 64 ? 2 * kRounds : kRounds); ++round) {
    if (round >= 0)
      best[kLine].push_back(line.Run({Order::Kind::kLatency, 0, 300}).p50 / TicksPerNanosecond());
    for (const auto& [family, runners] : families) {
      for (Runner& runner : *runners)
        round < 0 ? runner.Calibrate(bytes) : rates[&runner].push_back(runner.MeasureMpps());
    }
  }
  const std::string group =
      bytes == 0 ? "descriptors only" : absl::StrCat(bytes, " bytes written, 8 read");
  report.Add(group, kLine, "ns", best[kLine]);
  for (const auto& [family, runners] : families) {
    for (const Runner& runner : *runners) {
      report.Add(group, runner.name(), "Mpps", rates[&runner]);
      if (best[family].empty() || Median(rates[&runner]) > Median(best[family]))
        best[family] = rates[&runner];
    }
  }
  return best;
}

// Over all rounds, and over those with the cores near and far, if there were a few of each.
Series CompareWithBareRing(const std::string& key, Rates& rates, Report& report) {
  Series all = Over(rates["ours"], rates["bare"]);
  report.AddRatio(key, all);
  for (const bool far : {false, true}) {
    Series some;
    for (size_t round = 0; round < all.size(); ++round) {
      if ((rates[kLine][round] > kFarNanoseconds) == far) some.push_back(all[round]);
    }
    if (some.size() >= 5) report.AddRatio(key + (far ? "_far" : "_near"), some);
  }
  return all;
}

void MeasureLatency(Runner& ours, Runner& line, Report& report) {
  const ScratchDirectory scratch;
  Runner sending("nicd, sending", OursSending(scratch.path()));
  struct Case {
    std::string name;
    Runner& runner;
    Order order;
    std::array<Series, 3> nanoseconds;
  };
  std::array cases = {Case{"one cache line", line, {Order::Kind::kLatency, 0, 10000}},
                      Case{"nicd, spinning", ours, {Order::Kind::kLatency, 0, 10000}},
                      Case{"nicd, sleeping", ours, {Order::Kind::kSleepingLatency, 0, 1000}},
                      Case{"nicd, sending", sending, {Order::Kind::kLatency, 0, 10000}}};
  for (int round = 0; round < kLatencyRounds; ++round) {
    for (Case& one : cases) {
      const Outcome outcome = one.runner.Run(one.order);
      const std::array ticks = {outcome.p50, outcome.p99, outcome.p999};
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
  report.AddRatio("floor_latency_over_ours_sending",
                  Over(cases[0].nanoseconds[0], cases[3].nanoseconds[0]));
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
  Runner line(kLine, CacheLine());
  Runners ours;
  Runners bare;
  Runners iceoryx;
  ours.emplace_back("nicd", Ours(scratch.path()));
  for (const uint32_t entries : {1024, 4096, 32768}) {
    for (const bool claims : {false, true})
      bare.emplace_back(absl::StrCat("bare ring of ", entries, claims ? ", prefetching" : ""),
                        BareRing(entries, claims));
  }
  iceoryx.emplace_back("iceoryx", Iceoryx());
  Runners memif = StartMemif(2048, scratch.path());

  Rates descriptors = Race({{"ours", &ours}, {"bare", &bare}, {"memif", &memif}}, 0, line, report);
  Rates payload = Race({{"ours", &ours}, {"bare", &bare}, {"memif", &memif}, {"iceoryx", &iceoryx}},
                       64, line, report);
  const Series bare_descriptors =
      CompareWithBareRing("ours_over_bare_ring_descriptors", descriptors, report);
  const Series bare_payload = CompareWithBareRing("ours_over_bare_ring_payload", payload, report);
  report.AddRatio("ours_over_memif_descriptors", Over(descriptors["ours"], descriptors["memif"]));
  report.AddRatio("ours_over_memif_payload", Over(payload["ours"], payload["memif"]));
  report.AddRatio("ours_over_iceoryx", Over(payload["ours"], payload["iceoryx"]));
  report.AddRatio("ours_over_bare_ring", Median(bare_descriptors) < Median(bare_payload)
                                             ? bare_descriptors
                                             : bare_payload);

  for (const uint32_t bytes : {1500, 9000}) {
    if (bytes == 9000) memif = StartMemif(9216, scratch.path());
    Rates large =
        Race({{"ours", &ours}, {"memif", &memif}, {"iceoryx", &iceoryx}}, bytes, line, report);
    report.AddRatio(absl::StrCat("ours_over_memif_payload_", bytes),
                    Over(large["ours"], large["memif"]));
    report.AddRatio(absl::StrCat("ours_over_iceoryx_", bytes),
                    Over(large["ours"], large["iceoryx"]));
  }
  MeasureLatency(ours.front(), line, report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "hop", nicd::bench::Run); }
