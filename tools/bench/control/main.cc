// How long others wait while the real daemon does something slow, and how restoring grows.
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <nicd/send.hpp>

#include "base/clock.h"
#include "shm/attach.h"
#include "tests/support/api.h"
#include "tests/support/files.h"
#include "tests/support/frames.h"
#include "tests/support/hindrance.h"
#include "tools/bench/common/machine.h"
#include "tools/bench/common/report.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 3;
constexpr std::chrono::seconds kHold(3);
constexpr char kInterface[] = "[[interface]]\ndevice = 'near'\n";

double MillisecondsOf(const std::function<void()>& work) {
  const Nanos start = Now();
  work();
  return static_cast<double>(Now() - start) / kMillisecond;
}

class Daemon {
 public:
  explicit Daemon(const std::string& file, test::Args environment = {})
      : environment_(std::move(environment)) {
    std::ofstream(dir_.path() + "/nicd.toml") << file;
    Start();
  }

  // Returns how long it took to be ready, with every flow up.
  double Restart() {
    process_->Signal(SIGTERM);
    process_->Wait();
    // The kernel frees a device's queues some time after their sockets have closed.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    const double milliseconds = MillisecondsOf([this] { Start(); });
    const v1::ListFlowsResponse list = Must(Api().Call(v1::ListFlowsRequest()));
    for (const v1::Flow& flow : list.flows()) Require(flow.state() == "up", flow.state_reason());
    return milliseconds;
  }

  const std::string& run_dir() const { return dir_.path(); }
  test::Api Api() const { return test::Api(run_dir()); }

 private:
  bool Listens() const {
    sockaddr_un address = {};
    const shm::Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return shm::SocketAddress(run_dir().c_str(), shm::kControlSocket, &address) &&
           connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  }

  void Start() {
    process_.emplace(test::Args{test::Runfile("daemon/nicd"), "--run-dir", run_dir(), "--config",
                                dir_.path() + "/nicd.toml", "--log-level", "warning"},
                     test::ProcessOptions{.environment = environment_});
    while (!Listens()) {
      Require(process_->Running(), process_->err());
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
  }

  ScratchDirectory dir_;
  const test::Args environment_;
  std::optional<test::Process> process_;
};

v1::Rule Udp(uint32_t first, uint32_t last = 0) {
  v1::Rule rule;
  rule.set_protocol("udp");
  rule.mutable_dst_ports()->set_first(first);
  rule.mutable_dst_ports()->set_last(last);
  return rule;
}

v1::AddFlowRequest FlowOn(const std::string& name, uint32_t first_port, uint32_t ports = 1,
                          uint64_t bytes = 256 << 10) {
  v1::AddFlowRequest request;
  request.mutable_spec()->set_name(name);
  request.mutable_spec()->set_buffer_bytes(bytes);
  for (uint32_t i = 0; i < ports; ++i) *request.mutable_spec()->add_rules() = Udp(first_port + i);
  return request;
}

// Keeps a reader attaching, a sender ringing its doorbell and a caller asking for stats, in turn.
class Bystanders {
 public:
  explicit Bystanders(const Daemon& daemon)
      : run_dir_(daemon.run_dir()),
        api_(daemon.Api()),
        sender_("near", {.run_dir = run_dir_.c_str()}) {}

  void Endure(const std::string& name, const std::function<void()>& operation) {
    std::array<double, 3> longest = {};
    std::future<double> done = std::async(std::launch::async, MillisecondsOf, operation);
    do {
      const std::array<std::function<void()>, 3> probes = {
          [&] { const client::Reader reader("bystander", {.run_dir = run_dir_}); },
          [&] {
            sender_.SendCopy(frame_);
            sender_.Flush();
          },
          [&] { Must(api_.Call(v1::GetStatsRequest())); }};
      for (size_t i = 0; i < probes.size(); ++i) {
        std::this_thread::sleep_for(std::chrono::microseconds(300));  // The poller falls asleep.
        longest[i] = std::max(longest[i], MillisecondsOf(probes[i]));
      }
    } while (done.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
    auto row = std::ranges::find(rows_, name, &Row::name);
    if (row == rows_.end()) row = rows_.insert(row, {name});
    row->took.push_back(done.get());
    for (size_t i = 0; i < longest.size(); ++i) row->waits[i].push_back(longest[i]);
  }

  void AddTo(Report& report) const {
    constexpr std::array kNames = {"attach", "doorbell", "stats"};
    std::array<double, 3> longest = {};
    for (const Row& row : rows_) {
      report.Add(row.name, "the operation", "ms", row.took);
      for (size_t i = 0; i < kNames.size(); ++i) {
        report.Add(row.name, absl::StrCat("longest ", kNames[i]), "ms", row.waits[i]);
        longest[i] = std::max(longest[i], std::ranges::max(row.waits[i]));
      }
    }
    for (size_t i = 0; i < kNames.size(); ++i)
      report.AddRatio(absl::StrCat("longest_", kNames[i], "_ms"), {longest[i]});
  }

 private:
  struct Row {
    std::string name;
    Series took;
    std::array<Series, 3> waits;
  };

  const std::string run_dir_;
  test::Api api_;
  client::Sender sender_;
  const test::Frame frame_ = test::FrameBuilder().Numbered(0, 64);
  std::vector<Row> rows_;
};

void MeasureWaits(Report& report) {
  const test::Hindrance hindrance;
  const Daemon daemon(kInterface, hindrance.Environment(test::Runfile("tests/support/hinder.so")));
  test::Api api = daemon.Api();
  Must(api.Call(FlowOn("bystander", 1, 1, 64 << 20)));
  Must(api.Call(FlowOn("ranges", 2)));
  Bystanders bystanders(daemon);

  v1::RemoveFlowRequest remove;
  remove.set_name("slow");
  const auto held_at = [&](const std::string& step) {
    hindrance.Set(step);
    const auto release = std::async(std::launch::async, [&] {
      std::this_thread::sleep_for(kHold);
      hindrance.Clear(step);
    });
    v1::AddFlowRequest request = FlowOn("slow", 3);
    request.mutable_spec()->add_allow_users("nobody");
    Must(api.Call(request));
    Must(api.Call(remove));
  };
  v1::AddRulesRequest ranges;
  ranges.set_flow("ranges");
  for (uint32_t i = 0; i < 800; ++i) *ranges.add_rules() = Udp(1001 + i, 60000 - i);
  v1::AddRulesRequest too_many = ranges;
  for (uint32_t length = 8; length < 32; ++length) {
    for (const uint32_t vlan : {0, 1}) {
      v1::Rule& rule = *too_many.add_rules() = Udp(1001, 60000);
      rule.set_src(absl::StrCat("10.0.0.0/", length));
      if (vlan != 0) rule.set_vlan(vlan);
    }
  }
  for (int round = 0; round < kRounds; ++round) {
    bystanders.Endure("nothing", [] { std::this_thread::sleep_for(std::chrono::seconds(1)); });
    bystanders.Endure("add a 2 GiB pool",
                      [&] { Must(api.Call(FlowOn("slow", 3, 1, 2ULL << 30))); });
    bystanders.Endure("remove it", [&] { Must(api.Call(remove)); });
    bystanders.Endure("an fsync of 3 s", [&] { held_at("fsync"); });
    bystanders.Endure("a name look-up of 3 s", [&] { held_at("names"); });
    v1::AddRulesResponse added;
    bystanders.Endure("add 800 overlapping ranges", [&] { added = Must(api.Call(ranges)); });
    v1::RemoveRulesRequest request;
    request.set_flow("ranges");
    for (const v1::Rule& rule : added.rules()) request.add_ids(rule.id());
    bystanders.Endure("remove them", [&] { Must(api.Call(request)); });
    bystanders.Endure("have them refused", [&] {
      Require(absl::IsResourceExhausted(api.Call(too_many).status()),
              "the masks were not too many");
    });
  }
  bystanders.AddTo(report);
}

void MeasureRestoring(Report& report) {
  const auto restarts = [&](const std::string& name, Daemon&& daemon, uint32_t flows = 0,
                            uint32_t rules = 0) {
    for (uint32_t i = 0; i < flows; ++i)
      Must(daemon.Api().Call(FlowOn(absl::StrCat("f", i), 1 + i * rules, rules)));
    Series times(kRounds);
    for (double& time : times) time = daemon.Restart();
    report.Add("a restart with", name, "ms", times);
    return times;
  };
  const Series bare = restarts("no flow", Daemon(kInterface));
  const auto net = [&](Series times) {
    for (double& time : times) time -= Median(bare);
    return times;
  };
  const auto saved = [&](uint32_t flows, uint32_t rules) {
    return net(restarts(absl::StrCat(flows, " saved flows of ", rules, " rules"),
                        Daemon(kInterface), flows, rules));
  };
  const auto declared = [&](uint32_t flows) {
    std::string file = kInterface;
    for (uint32_t i = 1; i <= flows; ++i)
      absl::StrAppend(&file, "[[flow]]\nbuffer = '256K'\nudp = ", i, "\n");
    return net(restarts(absl::StrCat(flows, " flows in the file"), Daemon(file)));
  };
  const Series few_flows = declared(400);
  report.AddRatio("restore_10x_flows", Over(declared(4000), few_flows));
  const Series few_rules = saved(2, 2048);
  const Series many_rules = saved(20, 2048);
  report.AddRatio("restore_10x_rules", Over(many_rules, few_rules));
  report.AddRatio("restore_20_of_2048_over_1_of_16384", Over(many_rules, saved(1, 16384)));
}

void Run(Report& report) {
  Require(geteuid() == 0, "this benchmark needs root, to load an XDP program");
  EnterPrivateNetwork();
  Shell("ip link add near type veth peer name far && ip link set near up && ip link set far up");
  report.Note(
      "The real daemon with its defaults, on AF_XDP and veth. A wait is the whole call, as "
      "its caller sees it, and the longest of all that were made during the operation.");
  report.Note("The ratios of restoring leave out the time of a restart with no flow.");
  MeasureWaits(report);
  MeasureRestoring(report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  return nicd::bench::Main(argc, argv, "control", nicd::bench::Run);
}
