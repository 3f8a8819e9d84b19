// `./dev bench send`: cycles per sent packet, ours against each of DPDK's mlx5 paths.
#include <algorithm>
#include <list>

#include "tools/bench/common/report.h"
#include "tools/bench/send/contender.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 15;

struct Entry {
  Entry(const std::string& name, const RoleMaker& make)
      : name(name), worker(name, TwoCores()[0], make) {}
  std::string name;
  Worker worker;
  Series cycles;
};

void AddDpdk(const std::string& scratch, std::list<Entry>& entries) {
  const std::pair<std::string, std::string> paths[] = {
      {"multi-packet", "txq_mpw_en=1"},
      {"multi-packet, inlining", "txq_mpw_en=1,txqs_min_inline=0"},
      {"single", "txq_mpw_en=0"}};
  for (const auto& [path, arguments] : paths) {
    for (const uint16_t burst : {64, 128}) {
      for (const bool fast_free : {false, true}) {
        entries.emplace_back(
            absl::StrCat("DPDK ", path, ", bursts of ", burst, fast_free ? ", fast free" : ""),
            [&] { return MakeDpdk(arguments, burst, fast_free, scratch); });
      }
    }
  }
}

void Measure(uint32_t bytes, std::list<Entry>& entries, Report& report) {
  const Order order = {.bytes = bytes, .packets = 16384};
  for (Entry& entry : entries) {
    entry.cycles.clear();
    entry.worker.Run(order);
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Entry& entry : entries) entry.cycles.push_back(entry.worker.Run(order).per_packet);
  }
  for (const Entry& entry : entries) {
    report.Add(absl::StrCat(bytes, " bytes, cycles per packet"), entry.name, "cycles",
               entry.cycles);
  }
  const Series& poller = entries.front().cycles;
  Series both = std::next(entries.begin())->cycles;
  std::ranges::transform(both, poller, both.begin(), std::plus());
  const Series& best = std::ranges::min_element(std::next(entries.begin(), 2), entries.end(), {},
                                                [](const Entry& e) { return Median(e.cycles); })
                           ->cycles;
  const std::string key =
      bytes == 64 ? "dpdk_cycles_over_ours" : absl::StrCat("dpdk_cycles_over_ours_", bytes);
  report.AddRatio(key, Over(best, poller));
  report.AddRatio(key + "_with_client", Over(best, both));
}

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note("On nicsim, a model: these are the drivers' own costs, not a card's rates.");
  report.Note("Our client and poller share a core here, so no cache line moves between cores.");
  EnterPrivateNetwork();  // DPDK wants a real network device behind its port.
  Shell(absl::StrCat("ip link add ", kNetdev, " type veth peer name far && ip link set ", kNetdev,
                     " up"));
  const ScratchDirectory scratch;
  std::list<Entry> entries;
  entries.emplace_back("nicd, poller", [] { return MakeOurs(Share::kPoller); });
  entries.emplace_back("nicd, client", [] { return MakeOurs(Share::kClient); });
  AddDpdk(scratch.path(), entries);
  for (Entry& entry : entries) entry.worker.Wait();
  for (const uint32_t bytes : {64, 1500}) Measure(bytes, entries, report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "send", nicd::bench::Run); }
