// `./dev bench driver`: cycles per received packet, ours against each of DPDK's mlx5 paths.
#include <algorithm>
#include <list>

#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"
#include "tools/bench/driver/contender.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 15;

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
  Series cycles;
};

void AddEntries(uint32_t bytes, const std::string& scratch, std::list<Entry>& entries) {
  // Strides just hold the frame. Small frames are tried both copied out and attached.
  const std::string striding =
      absl::StrCat("mprq_en=1,mprq_log_stride_num=6,mprq_log_stride_size=", bytes > 64 ? 11 : 8);
  std::vector<std::pair<std::string, std::string>> paths = {
      {"", "mprq_en=0"}, {" striding", striding + ",mprq_max_memcpy_len=0"}};
  if (bytes == 64) paths.emplace_back(" striding, copying", striding);
  for (const bool compress : {false, true}) {
    // The default ring is far longer than DPDK's 1,024 descriptors, and so colder.
    entries.emplace_back("nicd, default ring", true, compress,
                         [&] { return MakeOurs(compress, 0); });
    entries.emplace_back("nicd, ring of 1024", true, compress,
                         [&] { return MakeOurs(compress, 1024); });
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

void Measure(uint32_t bytes, Report& report) {
  const ScratchDirectory scratch;
  std::list<Entry> entries;
  AddEntries(bytes, scratch.path(), entries);
  const Order order = {.bytes = bytes,
                       .packets = bytes == 64     ? 65536U
                                  : bytes == 1500 ? 16384U
                                                  : 4096U};
  for (Entry& entry : entries) entry.worker.Run(order);
  for (int round = 0; round < kRounds; ++round) {
    for (Entry& entry : entries) entry.cycles.push_back(entry.worker.Run(order).per_packet);
  }
  for (const Entry& entry : entries) {
    report.Add(absl::StrCat(bytes, " bytes, cycles per packet"), entry.name, "cycles",
               entry.cycles);
  }
  for (Entry& entry : entries) {
    // Single-stepping is slow, so only each side's best are counted.
    if (&entry != &Best(entries, entry.ours, entry.compressed)) continue;
    const double count = entry.worker.Run({Order::Kind::kCountInstructions, bytes, 1}).per_packet;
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

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note("On nicsim, a model: these are the drivers' own costs, not a card's rates.");
  EnterPrivateNetwork();  // DPDK wants a real network device behind its port.
  Shell(absl::StrCat("ip link add ", kNetdev, " mtu 9000 type veth peer name far && ip link set ",
                     kNetdev, " up"));
  for (const uint32_t bytes : {64, 1500, 9000}) Measure(bytes, report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  return nicd::bench::Main(argc, argv, "driver", nicd::bench::Run);
}
