// `./dev bench driver`: cycles per received packet, ours against each of DPDK's mlx5 paths.
#include <algorithm>
#include <list>

#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"
#include "tools/bench/driver/contender.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 15;
// The longest burst: what every contender's rings can hold of the largest frames.
constexpr uint32_t kFill = 512;

struct Entry {
  Entry(const std::string& name, bool ours, bool compressed, const RoleMaker& make)
      : name(name + (compressed ? ", compressed" : "")),
        ours(ours),
        compressed(compressed),
        worker(name, TwoCores()[0], make) {}
  std::string name;
  bool ours;
  bool compressed;
  Worker worker;
  Series cycles;  // Of the latest race.
};

void AddEntries(uint32_t bytes, const std::string& scratch, std::list<Entry>& entries) {
  // Strides just hold the frame. Small frames are tried both copied out and attached.
  const std::string striding =
      absl::StrCat("mprq_en=1,mprq_log_stride_num=6,mprq_log_stride_size=", bytes > 64 ? 11 : 8);
  std::vector<std::pair<std::string, std::string>> paths = {
      {"", "mprq_en=0"}, {" striding", striding + ",mprq_max_memcpy_len=0"}};
  if (bytes == 64) paths.emplace_back(" striding, copying", striding);
  for (const bool compress : {false, true}) {
    entries.emplace_back("nicd", true, compress, [&] { return MakeOurs(compress); });
    for (const auto& [path, arguments] : paths) {
      for (const bool vector : {false, true}) {
        const std::string all =
            absl::StrCat(arguments, ",rx_vec_en=", vector, ",rxq_cqe_comp_en=", compress);
        entries.emplace_back(absl::StrCat("DPDK ", vector ? "vector" : "scalar", path), false,
                             compress, [&] { return MakeDpdk(all, bytes, scratch); });
      }
    }
  }
  for (Entry& entry : entries) entry.worker.Wait();
}

// By its median.
Entry& Best(std::list<Entry>& entries, bool ours, bool may_compress) {
  const auto score = [&](const Entry& entry) {
    return entry.ours == ours && (may_compress || !entry.compressed) ? Median(entry.cycles) : 1e18;
  };
  return *std::ranges::min_element(entries, {}, score);
}

void Race(std::list<Entry>& entries, const Order& order, const std::string& group, Report& report) {
  for (Entry& entry : entries) {
    entry.cycles.clear();
    entry.worker.Run(order);
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Entry& entry : entries) entry.cycles.push_back(entry.worker.Run(order).per_packet);
  }
  for (const Entry& entry : entries) report.Add(group, entry.name, "cycles", entry.cycles);
}

// Our defaults, which are the first entry's, against the best of all that DPDK has.
void MeasureWhole(std::list<Entry>& entries, Order order, Report& report) {
  order.kind = Order::Kind::kTimeWhole;
  order.packets = std::min<uint64_t>(order.packets, order.burst * (order.cold ? 128 : 1024));
  const auto variant = [&](const char* cold, const char* then_idle) {
    return order.cold ? cold : order.then_idle ? then_idle : "";
  };
  Race(entries, order,
       absl::StrCat(order.bytes, " bytes, ", order.burst, " waiting",
                    variant(", cold", ", then idle"), ": whole cycles per packet"),
       report);
  report.AddRatio(
      absl::StrCat("whole_", order.bytes, "_burst", order.burst, variant("_cold", "_then_idle")),
      Over(Best(entries, false, true).cycles, entries.front().cycles));
}

void MeasureDriver(std::list<Entry>& entries, const Order& order, Report& report) {
  const uint32_t bytes = order.bytes;
  Race(entries, order, absl::StrCat(bytes, " bytes, cycles per packet"), report);
  for (Entry& entry : entries) {
    // Single-stepping is slow, so only each side's best are counted.
    if (&entry != &Best(entries, entry.ours, entry.compressed)) continue;
    const double count =
        entry.worker.Run({Order::Kind::kCountInstructions, bytes, 1, kFill}).per_packet;
    if (count > 0)
      report.Add(absl::StrCat(bytes, " bytes, instructions per packet"), entry.name, "instructions",
                 {count});
  }
  const std::string key =
      bytes == 64 ? "dpdk_cycles_over_ours" : absl::StrCat("dpdk_cycles_over_ours_", bytes);
  report.AddRatio(key, Over(Best(entries, false, true).cycles, Best(entries, true, true).cycles));
  report.AddRatio(key + "_uncompressed",
                  Over(Best(entries, false, false).cycles, Best(entries, true, false).cycles));
}

void Measure(uint32_t bytes, Report& report) {
  const ScratchDirectory scratch;
  std::list<Entry> entries;
  AddEntries(bytes, scratch.path(), entries);
  const uint64_t packets = bytes == 64 ? 32768 : bytes == 1500 ? 8192 : 2048;
  for (const uint32_t burst : {kFill, 32U, 8U, 1U})
    MeasureWhole(entries, {.bytes = bytes, .packets = packets, .burst = burst}, report);
  if (bytes == 64) {
    MeasureWhole(entries, {.bytes = bytes, .packets = packets, .burst = 1, .then_idle = true},
                 report);
    MeasureWhole(entries, {.bytes = bytes, .packets = packets, .burst = 32, .cold = true}, report);
  }
  MeasureDriver(entries, {.bytes = bytes, .packets = 2 * packets, .burst = kFill}, report);
}

void MeasureStopwatch(Report& report) {
  Series ticks(1000);
  for (double& one : ticks) {
    const uint64_t start = Ticks();
    one = static_cast<double>(Ticks() - start);
  }
  report.Add("the machine", "the stopwatch, in every burst of both sides", "ticks", ticks);
}

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note("On nicsim, a model: these are the drivers' own costs, not a card's rates.");
  EnterPrivateNetwork();  // DPDK wants a real network device behind its port.
  Shell(absl::StrCat("ip link add ", kNetdev, " mtu 9000 type veth peer name far && ip link set ",
                     kNetdev, " up"));
  for (const uint32_t bytes : {64, 1500, 9000}) Measure(bytes, report);
  MeasureStopwatch(report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  return nicd::bench::Main(argc, argv, "driver", nicd::bench::Run);
}
