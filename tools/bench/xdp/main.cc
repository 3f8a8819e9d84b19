// The CPU time and the latency of receiving on veth: nicd, kernel sockets and DPDK's af_xdp.
#include <list>
#include <map>

#include "base/clock.h"
#include "tools/bench/common/daemon.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"
#include "tools/bench/xdp/roles.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 15;
constexpr uint64_t kBursts = 400;
constexpr uint64_t kBareBursts = 100;

class Contender {
 public:
  Contender(std::string name, const std::string& device, std::array<uint32_t, 2> cores)
      : name_(std::move(name)),
        core_(cores[1]),
        sender_("the sender", cores[0], Sender(AddPair(device))) {
    sender_.Wait();
  }

  void AddReceivers(int count, const RoleMaker& make, const Daemon* daemon = nullptr) {
    daemon_ = daemon;
    for (int i = 0; i < count; ++i) receivers_.emplace_back(name_, core_, make).Wait();
  }

  // By the length of the bursts.
  struct Results {
    Series softirq, readers, daemon, total, median, p99;
  };

  void Round(uint32_t burst, double bare_send) {
    const Order order = {.packets = kBursts * burst, .burst = burst};
    const Nanos before = DaemonCpu();
    for (Worker& receiver : receivers_) receiver.Send(order);
    const double softirq = sender_.Run(order).per_packet - bare_send;
    Outcome readers;
    for (Worker& receiver : receivers_) {
      const Outcome one = receiver.Wait();
      readers = {readers.per_packet + one.per_packet, std::max(readers.p50, one.p50),
                 std::max(readers.p99, one.p99)};
    }
    const double daemon =
        static_cast<double>(DaemonCpu() - before) / static_cast<double>(order.packets);
    Results& results = results_[burst];
    results.softirq.push_back(softirq);
    results.readers.push_back(readers.per_packet);
    results.daemon.push_back(daemon);
    results.total.push_back(softirq + readers.per_packet + daemon);
    results.median.push_back(readers.p50 / kMicrosecond);
    results.p99.push_back(readers.p99 / kMicrosecond);
  }

  void AddTo(Report& report) const {
    for (const auto& [burst, results] : results_) {
      const std::string group = burst == 1 ? name_ + ", lone packets" : name_;
      report.Add(group, "softirq", "ns/packet", results.softirq);
      if (daemon_ != nullptr) report.Add(group, "daemon", "ns/packet", results.daemon);
      report.Add(group, "receiving processes", "ns/packet", results.readers);
      report.Add(group, "total", "ns/packet", results.total);
      report.Add(group, "latency: median", "us", results.median);
      report.Add(group, "latency: p99", "us", results.p99);
    }
  }

  const Results& results(uint32_t burst = kBurst) const { return results_.at(burst); }

 private:
  Nanos DaemonCpu() const { return daemon_ != nullptr ? daemon_->cpu() : 0; }

  const std::string name_;
  const uint32_t core_;
  const Daemon* daemon_ = nullptr;
  Worker sender_;
  std::list<Worker> receivers_;
  std::map<uint32_t, Results> results_;
};

void Run(Report& report) {
  Require(geteuid() == 0, "this benchmark needs root, to load an XDP program");
  const std::array<uint32_t, 2> cores = TwoCores();
  EnterPrivateNetwork();
  Shell("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null");
  PinTo(cores[1]);
  const ScratchDirectory scratch;
  const Daemon daemon;
  Worker bare("the sender", cores[0], Sender(AddPair("bare"), /*unclaimed=*/true));
  bare.Wait();

  std::list<Contender> all;
  const auto readers = [&](const std::string& name, const std::string& device, int count) {
    all.emplace_back(name, device, cores);
    daemon.Serve(device, kGroup, kPort);
    all.back().AddReceivers(count, NicdReceiver(daemon.run_dir(), device), &daemon);
    return &all.back();
  };
  const auto sockets = [&](const std::string& name, const std::string& device, int count) {
    all.emplace_back(name, device, cores).AddReceivers(count, SocketReceiver(device));
    return &all.back();
  };
  const Contender* one_reader = readers("nicd, one reader", "nicd1", 1);
  const Contender* one_socket = sockets("kernel UDP, one socket", "udp1", 1);
  const Contender* four_readers = readers("nicd, four readers", "nicd4", 4);
  const Contender* four_sockets = sockets("kernel UDP, four sockets", "udp4", 4);
  Contender* dpdk = &all.emplace_back("DPDK af_xdp", "dpdk", cores);
  try {
    dpdk->AddReceivers(1, DpdkReceiver("dpdk", scratch.path()));
    report.Note("DPDK's af_xdp cannot sleep, so it costs a whole core at any rate.");
  } catch (const std::runtime_error& error) {
    fprintf(stderr, "%s\n", error.what());
    report.Note("DPDK's af_xdp did not start on this kernel, and is left out.");
    all.pop_back();
    dpdk = nullptr;
  }

  for (int round = 0; round < kRounds; ++round) {
    for (const uint32_t burst : {kBurst, 1U}) {
      const Order unclaimed = {.packets = kBareBursts * burst, .burst = burst};
      for (Contender& contender : all) contender.Round(burst, bare.Run(unclaimed).per_packet);
    }
  }

  report.Note(absl::StrCat("64-byte multicast frames on veth, in ", kBurstsPerSecond,
                           " bursts a second of ", kBurst, " or of one",
                           ". The sender has one core; all receivers and nicd share another."));
  report.Note(
      "On veth the receiving softirq runs inside the sender's system call. For every contender it "
      "is that call's time, less the time for frames that the kernel discards at once.");
  for (const Contender& contender : all) contender.AddTo(report);
  report.Note("Latency runs from the offer of a burst to each packet's slowest receiver.");
  const auto compare = [&](const std::string& ours_name, const Contender& ours,
                           const std::string& theirs_name, const Contender& theirs) {
    for (const uint32_t burst : {kBurst, 1U}) {
      const std::string rest = absl::StrCat("_over_", theirs_name, burst == 1 ? "_lone" : "");
      const auto &mine = ours.results(burst), &other = theirs.results(burst);
      report.AddRatio(ours_name + "_cpu" + rest, Over(mine.total, other.total));
      report.AddRatio(ours_name + "_latency" + rest, Over(mine.median, other.median));
    }
  };
  compare("one_reader", *one_reader, "one_socket", *one_socket);
  compare("four_readers", *four_readers, "four_sockets", *four_sockets);
  if (dpdk != nullptr) compare("one_reader", *one_reader, "dpdk", *dpdk);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "xdp", nicd::bench::Run); }
