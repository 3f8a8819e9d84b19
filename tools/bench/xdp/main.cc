// The CPU time that receiving a packet costs on veth: nicd, kernel sockets and DPDK's af_xdp.
#include <filesystem>
#include <list>

#include "daemon/util/clock.h"
#include "tests/support/process.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"
#include "tools/bench/xdp/roles.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 15;
constexpr Order kRound = {.packets = 400 * kBurst};
constexpr Order kBareRound = {.packets = 100 * kBurst};

// The real daemon, on the caller's core, with no --cores so that it sleeps when idle.
class Daemon {
 public:
  Daemon()
      : process_({Program("daemon/nicd"), "--run-dir", run_dir(), "--state-dir",
                  scratch_.path() + "/state"}) {
    const auto ready = [&] { return process_.err().find(" is ready in ") != std::string::npos; };
    const bool started = test::WaitUntil(ready);
    Require(started, "nicd did not start: " + process_.err());
    Require(clock_getcpuclockid(process_.pid(), &clock_) == 0, "nicd has no CPU clock");
  }

  std::string run_dir() const { return scratch_.path() + "/run"; }
  Nanos cpu() const { return Now(clock_); }

  // Adds the device, and a flow of the same name.
  void Serve(const std::string& device) const {
    Nicctl({"add-interface", device, "--rx-mode", "native"});
    Nicctl({"add-flow", "--interface", device, "--name", device, "--dst", kGroup, "--udp",
            std::to_string(kPort)});
  }

 private:
  static std::string Program(const std::string& path) {
    return std::filesystem::read_symlink("/proc/self/exe").string() + ".runfiles/nicd/" + path;
  }

  void Nicctl(const test::Args& arguments) const {
    const test::Outcome outcome =
        test::RunProgram(test::Join({Program("tools/nicctl/nicctl")}, arguments),
                         {.environment = {"NICD_RUN_DIR=" + run_dir()}});
    Require(outcome.status == 0, outcome.err);
  }

  ScratchDirectory scratch_;
  test::Process process_;
  clockid_t clock_ = 0;
};

// Makes a veth pair, and returns the sending end. Without IPv6 addresses both ends are silent.
std::string AddPair(const std::string& device) {
  std::string peer = device + "-tx";
  Shell("ip link add " + device + " type veth peer name " + peer);
  for (const std::string& end : {device, peer}) {
    Shell("ip link set " + end + " addrgenmode none && ip link set " + end + " up");
  }
  Shell("ip address add 192.0.2.2/24 dev " + device);
  return peer;
}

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

  void Round(double bare_send) {
    const Nanos before = DaemonCpu();
    for (Worker& receiver : receivers_) receiver.Send(kRound);
    const double softirq = sender_.Run(kRound).per_packet - bare_send;
    double readers = 0;
    for (Worker& receiver : receivers_) readers += receiver.Wait().per_packet;
    const double daemon = static_cast<double>(DaemonCpu() - before) / kRound.packets;
    softirq_.push_back(softirq);
    readers_.push_back(readers);
    daemons_.push_back(daemon);
    total_.push_back(softirq + readers + daemon);
  }

  void AddTo(Report& report) const {
    report.Add(name_, "softirq", "ns/packet", softirq_);
    if (daemon_ != nullptr) report.Add(name_, "daemon", "ns/packet", daemons_);
    report.Add(name_, "receiving processes", "ns/packet", readers_);
    report.Add(name_, "total", "ns/packet", total_);
  }

  const Series& total() const { return total_; }

 private:
  Nanos DaemonCpu() const { return daemon_ != nullptr ? daemon_->cpu() : 0; }

  const std::string name_;
  const uint32_t core_;
  const Daemon* daemon_ = nullptr;
  Worker sender_;
  std::list<Worker> receivers_;
  Series softirq_, readers_, daemons_, total_;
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
    daemon.Serve(device);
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
    for (Contender& contender : all) contender.Round(bare.Run(kBareRound).per_packet);
  }

  report.Note(absl::StrCat("64-byte multicast frames on veth, at most ", kPacketsPerSecond,
                           " a second in bursts of ", kBurst,
                           ". The sender has one core; all receivers and nicd share another."));
  report.Note(
      "On veth the receiving softirq runs inside the sender's system call. For every contender it "
      "is that call's time, less the time for frames that the kernel discards at once.");
  for (const Contender& contender : all) contender.AddTo(report);
  report.AddRatio("one_reader_cpu_over_one_socket", Over(one_reader->total(), one_socket->total()));
  if (dpdk != nullptr) {
    report.AddRatio("one_reader_cpu_over_dpdk", Over(one_reader->total(), dpdk->total()));
  }
  report.AddRatio("four_readers_cpu_over_four_sockets",
                  Over(four_readers->total(), four_sockets->total()));
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "xdp", nicd::bench::Run); }
