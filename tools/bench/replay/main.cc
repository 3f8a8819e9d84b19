// `./dev bench replay`: the real nicd plays a looped file to a real reader, against the bare ring.
#include <nicd/nicd.h>
#include <pcap/pcap.h>

#include <csignal>
#include <filesystem>
#include <list>
#include <map>
#include <random>

#include "daemon/drivers/software/stage.h"
#include "tests/support/frames.h"
#include "tests/support/process.h"
#include "tools/bench/hop/race.h"

namespace nicd::bench {
namespace {

constexpr int kRounds = 41;
constexpr uint32_t kFrameBytes = 64;
constexpr uint32_t kPayloadOffset = 42;
constexpr uint64_t kFramesInFile = 4096;
constexpr uint64_t kPacketsInRound = 256 * kFramesInFile;
constexpr uint32_t kManyRules = 4096;

void WriteCapture(const std::string& path) {
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(pcap_open_dead(DLT_EN10MB, 65535),
                                                          pcap_close);
  const std::unique_ptr<pcap_dumper_t, void (*)(pcap_dumper_t*)> file(
      pcap_dump_open(format.get(), path.c_str()), pcap_dump_close);
  Require(file != nullptr, "cannot write the capture");
  const test::FrameBuilder builder;
  for (uint64_t number = 0; number < kFramesInFile; ++number) {
    std::array<uint8_t, kFrameBytes - kPayloadOffset> payload = {};
    std::memcpy(payload.data(), &number, sizeof number);
    const pcap_pkthdr header = {{1, static_cast<suseconds_t>(number)}, kFrameBytes, kFrameBytes};
    pcap_dump(reinterpret_cast<u_char*>(file.get()), &header, builder.With(payload).data());
  }
}

std::string Built(const std::string& path) {
  return std::filesystem::canonical("/proc/self/exe").parent_path() / "../../.." / path;
}

// The daemon spins, so it is stopped while others have their turn.
class Replay {
 public:
  Replay() {
    const auto ready = [&] { return nicd_.err().find(" is ready in ") != std::string::npos; };
    Require(test::WaitUntil(ready), "nicd did not start: " + nicd_.err());
    const std::string capture = scratch_.path() + "/frames.pcap";
    WriteCapture(capture);
    Nicctl({"add-interface", "pcap:" + capture, "--loop"});
    Nicctl({"add-flow", "--udp", "12345"});
    const nicd_options options = {.size = sizeof options, .run_dir = run_dir_.c_str()};
    nicd_reader* reader = nullptr;
    nicd_error error = {};
    const int status = nicd_attach("udp-12345", &options, &reader, &error);
    Require(status == NICD_OK, error.message);
    reader_.reset(reader);
    nicd_.Pause();
  }

  double MeasureMpps() {
    nicd_.Signal(SIGCONT);
    Read(kPacketsInRound / 4);  // More than can have been waiting in the ring.
    const uint64_t start = Ticks();
    Read(kPacketsInRound);
    const auto ticks = static_cast<double>(Ticks() - start);
    nicd_.Pause();
    return 1000 * TicksPerNanosecond() * kPacketsInRound / ticks;
  }

 private:
  void Nicctl(const test::Args& arguments) const {
    const test::Outcome outcome = test::RunProgram(
        test::Join({Built("tools/nicctl/nicctl"), "--run-dir", run_dir_}, arguments));
    Require(outcome.status == 0, outcome.err);
  }

  // Does with each packet what the bare ring's receiver does. `packets` is whole laps.
  void Read(uint64_t packets) {
    const uint64_t expected = packets * kFrameBytes + packets * (kFramesInFile - 1) / 2;
    std::array<nicd_entry, 256> entries;
    uint64_t sum = 0;
    while (packets > 0) {
      const int received = nicd_receive_spin(
          reader_.get(), entries.data(), std::min<uint64_t>(entries.size(), packets), 10 * kSecond);
      Require(received > 0, "the replay has stopped");
      const uint32_t count = received;
      for (uint32_t i = 0; i < std::min(count, kPrefetchDistance); ++i)
        __builtin_prefetch(entries[i].data);
      for (uint32_t i = 0; i < count; ++i) {
        if (i + kPrefetchDistance < count) __builtin_prefetch(entries[i + kPrefetchDistance].data);
        if ((entries[i].flags & NICD_NOTICE) != 0) Require(false, "the reader lost packets");
        sum += entries[i].length + ReadPayload(entries[i].data + kPayloadOffset);
      }
      nicd_release_all(reader_.get());
      packets -= count;
    }
    Require(sum == expected, "not every packet arrived intact");
  }

  const ScratchDirectory scratch_;
  const std::string run_dir_ = scratch_.path() + "/run";
  test::Process nicd_{{Built("daemon/nicd"), "--run-dir", run_dir_, "--state-dir",
                       scratch_.path() + "/state", "--cores", std::to_string(TwoCores()[0])}};
  std::unique_ptr<nicd_reader, void (*)(nicd_reader*)> reader_{nullptr, nicd_detach};
};

void MeasureReplay(Report& report) {
  std::list<Runner> bare;
  for (const uint32_t entries : {1024, 4096, 32768}) {
    bare.emplace_back(absl::StrCat("bare ring of ", entries), BareRing(entries))
        .Calibrate(kFrameBytes);
  }
  Replay ours;
  PinTo(TwoCores()[1]);
  Series ours_rates;
  std::map<std::string, Series> bare_rates;
  for (int round = 0; round < kRounds; ++round) {
    ours_rates.push_back(ours.MeasureMpps());
    for (Runner& runner : bare) bare_rates[runner.name()].push_back(runner.MeasureMpps());
  }
  const std::string group = "64 bytes written, 8 read";
  report.Add(group, "nicd", "Mpps", ours_rates);
  Series best;
  for (const auto& [name, rates] : bare_rates) {
    report.Add(group, name, "Mpps", rates);
    if (best.empty() || Median(rates) > Median(best)) best = rates;
  }
  report.AddRatio("ours_over_bare_ring_payload", Over(ours_rates, best));
}

// A classifier, and keys that visit all its rules in a random order.
class Matching {
 public:
  Matching(Poller& poller, uint32_t rules, bool mixed) : classifier_(std::array{&poller}) {
    std::vector<software::Classifier::Entry> entries;
    for (uint32_t i = 0; i < rules; ++i) {
      const auto port = static_cast<uint16_t>(1 + 15 * i);
      Match match = {.protocol = Protocol::kUdp, .dst_ports = {port, port}};
      if (mixed) {
        match.dst_ports.last += i % 13;
        match.dst = Must(ParsePrefix(absl::StrCat("10.0.0.0/", 8 + i % 25)));
      }
      for (const Pattern& pattern : Expand(Must(Complete(match))))
        entries.push_back({pattern, {nullptr, i + 1}});
      const test::Frame frame =
          test::FrameBuilder({.dst = "10.0.0.0", .dst_port = port}).Numbered(i, kFrameBytes);
      software::Parsed parsed;
      software::Parse(frame.data(), frame.size(), parsed);
      keys_.insert(keys_.end(), kManyRules / rules, parsed.key);
    }
    classifier_.Add(entries);
    std::ranges::shuffle(keys_, std::mt19937(rules));
  }

  double MeasureNanoseconds() {
    constexpr uint32_t kLaps = 32;
    uint64_t found = 0;
    const uint64_t start = Ticks();
    for (uint32_t lap = 0; lap < kLaps; ++lap) {
      for (const Key& key : keys_) found += classifier_.view(0).Find(key).mark != 0;
    }
    const auto ticks = static_cast<double>(Ticks() - start);
    Require(found == kLaps * keys_.size(), "a key missed its rule");
    return ticks / TicksPerNanosecond() / static_cast<double>(found);
  }

 private:
  software::Classifier classifier_;
  std::vector<Key> keys_;
};

void MeasureMatching(Report& report) {
  const auto poller = Must(Poller::Create(0, std::nullopt));
  struct Case {
    std::string name;
    Matching matching;
    Series costs;
  };
  std::array cases = {Case{"1 rule", {*poller, 1, false}},
                      Case{"4096 ports", {*poller, kManyRules, false}},
                      Case{"4096 ranges and prefixes", {*poller, kManyRules, true}}};
  for (int round = 0; round < kRounds; ++round) {
    for (Case& one : cases) one.costs.push_back(one.matching.MeasureNanoseconds());
  }
  for (const Case& one : cases) report.Add("matching a key", one.name, "ns", one.costs);
  report.Note("Matching is timed on 4096 connections, which its cache holds.");
  report.AddRatio("one_rule_cost_over_4096_ports", Over(cases[0].costs, cases[1].costs));
  report.AddRatio("one_rule_cost_over_4096_mixed", Over(cases[0].costs, cases[2].costs));
}

void Run(Report& report) {
  report.Note(DescribeMachine());
  report.Note("nicd parses and copies each frame; the bare ring only writes it.");
  report.Note("The file holds one connection, so most frames reuse the match of the one before.");
  MeasureReplay(report);
  MeasureMatching(report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  return nicd::bench::Main(argc, argv, "replay", nicd::bench::Run);
}
