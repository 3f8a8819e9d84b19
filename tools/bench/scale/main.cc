// `./dev bench scale`: what more readers, idle flows and awkward readers cost a poller.
#include <atomic>
#include <fstream>
#include <future>
#include <list>

#include "base/limits.h"
#include "tests/support/frames.h"
#include "tools/bench/common/report.h"
#include "tools/bench/common/stage.h"
#include "tools/bench/hop/race.h"
#include "tools/nicsim/embedded.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 101;
constexpr uint32_t kFill = 2048;  // Within the quota of each of 64 readers.
constexpr uint32_t kFillsPerRound = 32;
constexpr uint32_t kIdleFlows = 1000;
constexpr uint64_t kIdlePoolBytes = 256 << 10;

double MappedKib(const std::string& field) {
  std::ifstream fields("/proc/self/smaps_rollup");
  std::string word;
  while (fields >> word && word != field + ":") {
  }
  double kib = 0;
  fields >> kib;
  return kib;
}

// A page that is mapped twice counts once.
double MemoryKib() { return MappedKib("Pss_Anon") + MappedKib("Pss_Shmem"); }

// One busy flow of 64-byte frames on a poller of its own. Its readers share the other core.
class Scene {
 public:
  Scene(nicsim::Embedded& model, std::string name, uint16_t port, uint32_t readers)
      : name(std::move(name)),
        model_(model),
        port_(port),
        frame_(test::FrameBuilder({.dst_port = port}).Numbered(0, 64)) {
    v1::FlowSpec spec;
    spec.set_readers(std::max(readers, kDefaultReaders));
    stage.AddUdpFlow(port, spec);
    for (uint32_t i = 0; i < readers; ++i) readers_.push_back(stage.Attach(port));
  }

  void AddStoppedReader() { stopped_ = stage.Attach(port_); }
  // It takes one batch in each round, so the queue never stops recording for it.
  void AddSlowReader() { slow_ = stage.Attach(port_); }
  void AddNamedReader() { readers_.push_back(stage.Attach(port_, "named")); }
  // The last reader asks for a wake-up after every look at its ring.
  void MakeLastReaderPester() { pester_ = true; }

  void Round() {
    std::atomic<uint32_t> fills_read = 0;
    auto reading = std::async(std::launch::async, [&] { Read(fills_read); });
    const std::vector<nicsim::FrameView> frames(kFill, frame_);
    uint64_t ticks = 0;
    for (uint32_t fill = 0; fill < kFillsPerRound; ++fill) {
      model_.Receive(frames);
      // The poller's clock runs only while it does, and it never finds itself idle: as at full
      // load.
      for (const uint64_t goal = Received() + kFill; Received() < goal;) {
        const uint64_t start = Ticks();
        stage.poller().Step(clock_);
        const uint64_t spent = Ticks() - start;
        ticks += spent;
        clock_ += static_cast<Nanos>(static_cast<double>(spent) / TicksPerNanosecond());
      }
      while (fills_read <= fill) shm::CpuRelax();
    }
    reading.get();
    if (slow_) {
      std::array<nicd_entry, 256> entries;
      Require(nicd_receive(slow_.get(), entries.data(), entries.size()) > 0, "nothing waited");
      nicd_release_all(slow_.get());
    }
    nanoseconds.push_back(static_cast<double>(ticks) / TicksPerNanosecond() /
                          (kFill * kFillsPerRound));
  }

  const std::string name;
  Stage stage;
  Series nanoseconds;

 private:
  uint64_t Received() {
    return stage.FlowNamed(absl::StrCat("udp-", port_)).queues()[0]->received();
  }

  void Read(std::atomic<uint32_t>& fills_read) {
    try {
      PinTo(TwoCores()[1]);
      const uint64_t bytes_per_fill = kFill * frame_.size() * readers_.size();
      for (uint64_t bytes = 0; fills_read < kFillsPerRound;) {
        for (const ClientReader& reader : readers_) Drain(reader.get(), bytes);
        if (pester_) nicd_arm(readers_.back().get());
        if (bytes / bytes_per_fill != fills_read) fills_read = bytes / bytes_per_fill;
      }
    } catch (...) {
      fills_read = kFillsPerRound;
      throw;
    }
  }

  nicsim::Embedded& model_;
  const uint16_t port_;
  const test::Frame frame_;
  std::vector<ClientReader> readers_;
  ClientReader stopped_;
  ClientReader slow_;
  bool pester_ = false;
  Nanos clock_ = kSecond;
};

void AddIdleFlows(Scene& scene, Report& report) {
  v1::FlowSpec spec;
  spec.set_buffer_bytes(kIdlePoolBytes);
  const double before = MemoryKib();
  for (uint32_t i = 0; i < kIdleFlows; ++i) scene.stage.AddUdpFlow(20000 + i, spec);
  report.Add("memory, beyond the pool", "a flow with a 256 KiB pool", "KiB",
             {(MemoryKib() - before) / kIdleFlows - kIdlePoolBytes / 1024.0});
}

// The model's and the client's memory are in this process too, so these are upper bounds.
void MeasureDefaults(Report& report) {
  Stage stage;
  stage.AddUdpFlow(1);
  const double before = MemoryKib();
  const auto taken = [&] { return MemoryKib() - before; };
  const double pool = static_cast<double>(stage.AddUdpFlow(2).pool().bytes()) / 1024;
  const double flow = taken();
  std::vector<ClientReader> readers(kDefaultReaders);
  for (ClientReader& reader : readers) reader = stage.Attach(2);
  report.Add("memory", "a default flow with eight readers", "MiB", {taken() / 1024});
  report.Add("memory, beyond the pool", "a flow with the default 64 MiB pool", "KiB",
             {flow - pool});
  report.Add("memory, beyond the pool", "a default reader, with its ring", "KiB",
             {(taken() - flow) / kDefaultReaders});
}

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note(
      "On nicsim, a model, with uncompressed 64-byte frames: the poller's own time, not a card's "
      "rate.");
  RaiseLimits();
  // Further readers cost what it costs to take their heads and cursors back from the other core.
  Runner line("one cache line", CacheLine());
  Series line_nanoseconds;
  PinTo(TwoCores()[0]);
  nicsim::Embedded model;
  MeasureDefaults(report);

  std::list<Scene> scenes;
  const auto add = [&](const char* name, uint32_t readers) -> Scene& {
    return scenes.emplace_back(model, name, 1000 + scenes.size(), readers);
  };
  const Scene& one = add("1 reader", 1);
  const Scene& two = add("2 readers", 2);
  const Scene& eight = add("8 readers", 8);
  const Scene& many = add("64 readers", 64);
  Scene& crowded = add("1 reader, beside 1,000 idle flows", 1);
  Scene& stopped = add("1 reader, beside a stopped one", 1);
  Scene& slow = add("1 reader, beside a slow one", 1);
  Scene& named = add("1 reader with a name", 0);
  Scene& pestered = add("2 readers, one always asking for wake-ups", 2);
  AddIdleFlows(crowded, report);
  stopped.AddStoppedReader();
  slow.AddSlowReader();
  named.AddNamedReader();
  pestered.MakeLastReaderPester();

  for (int round = -2; round < kRounds; ++round) {
    for (Scene& scene : scenes) {
      if (round == 0) scene.nanoseconds.clear();
      scene.Round();
    }
    line_nanoseconds.push_back(line.Run({Order::Kind::kLatency, 0, 2000}).p50 /
                               TicksPerNanosecond());
  }
  Require(model.Violations().empty(), "the model saw a violation");
  for (const Scene& scene : scenes)
    report.Add("poller time per packet", scene.name, "ns", scene.nanoseconds);

  report.Add("the machine", "one cache line, one way", "ns", line_nanoseconds);

  const auto further = [&](const Scene& scene, double readers) {
    Series each;
    for (int i = 0; i < kRounds; ++i)
      each.push_back((scene.nanoseconds[i] - one.nanoseconds[i]) / (readers - 1));
    return each;
  };
  report.AddRatio("ns_per_further_reader_of_8", further(eight, 8));
  report.AddRatio("ns_per_further_reader_of_64", further(many, 64));
  report.AddRatio("beside_idle_flows_over_alone", Over(crowded.nanoseconds, one.nanoseconds));
  report.AddRatio("beside_stopped_reader_over_alone", Over(stopped.nanoseconds, one.nanoseconds));
  report.AddRatio("beside_slow_reader_over_alone", Over(slow.nanoseconds, one.nanoseconds));
  report.AddRatio("named_reader_over_unnamed", Over(named.nanoseconds, one.nanoseconds));
  report.AddRatio("beside_waking_reader_over_quiet_reader",
                  Over(pestered.nanoseconds, two.nanoseconds));
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) { return nicd::bench::Main(argc, argv, "scale", nicd::bench::Run); }
