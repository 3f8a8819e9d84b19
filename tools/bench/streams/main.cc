// `./dev bench streams`: what the assembler and the arbiter add to reading. The card model and the
// poller fill the rings off the clock; receiving and releasing are on it.
#include <future>

// First, since the daemon has a Reader and a Sender too.
#include "tools/bench/common/stage.h"
// The rest.
#include "client/streams/tests/traffic.h"
#include "tools/bench/common/report.h"
#include "tools/bench/streams/chunks.h"
#include "tools/bench/streams/spead.h"
#include "tools/nicsim/embedded.h"

namespace nicd::bench {
namespace {

using namespace std::chrono_literals;
using client::Batch;
using client::Packet;
using client::Reader;
using test::Frame;

constexpr int kRounds = 101;
constexpr int kWarmUp = 5;

class Bench {
 public:
  // On a flow of its own, with the defaults.
  Reader Attach(uint16_t port) {
    queues_.push_back(&stage_.AddUdpFlow(port));
    auto reader = std::async(std::launch::async, [&] {
      return Reader(absl::StrCat("udp-", port), {.run_dir = stage_.run_dir()});
    });
    while (reader.wait_for(0s) != std::future_status::ready) stage_.loop().Step(kMillisecond);
    return reader.get();
  }

  void Offer(const std::vector<Frame>& frames) {
    stage_.poller().Turn();
    for (const Frame& frame : frames) model_.Receive(frame);
    offered_ += frames.size();
    // A queue that has been idle is looked at only now and then.
    for (const Nanos start = Now(); stage_.poller().Turn() || received() < offered_;)
      Require(Now() - start < 5 * kSecond, "the poller lost packets");
  }

 private:
  uint64_t received() const {
    uint64_t packets = 0;
    for (const Queue* queue : queues_) packets += queue->received();
    return packets;
  }

  std::vector<const Queue*> queues_;
  uint64_t offered_ = 0;
  nicsim::Embedded model_;
  Stage stage_;
};

double NanosecondsOf(const auto& work) {
  const uint64_t start = Ticks();
  work();
  return static_cast<double>(Ticks() - start) / TicksPerNanosecond();
}

// A Jungfrau's frames. The bare copy has its packets received for it, and reuses one frame's
// memory.
void RaceMemcpy(Bench& bench, Report& report) {
  constexpr uint32_t kPayload = 8192, kParts = 128, kFrames = 4, kHeaders = 42 + 48;
  Reader ours = bench.Attach(1000), bare = bench.Attach(1001);
  nicd_protocol sls = GetProtocol("sls");
  sls.parts = kParts;
  Chunks chunks(sls, kPayload, 1, kParts);
  chunks.assembler.Attach(ours);
  Frame memory(kParts * kPayload + 4096, 1);
  uint8_t* const image = memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) & 4095);
  const Frame data = test::Data(1, kPayload);

  Series assembled, copied;
  const auto rate = [](double time) { return 8.0 * kPayload * kParts * kFrames / time; };
  for (int round = 0; round < kRounds; ++round) {
    const auto offer = [&](uint16_t port) {
      const test::FrameBuilder builder({.dst_port = port});
      std::vector<Frame> frames;
      for (uint32_t i = 0; i < kParts * kFrames; ++i)
        frames.push_back(builder.With(test::Sls(round * kFrames + i / kParts, i % kParts, data)));
      bench.Offer(frames);
    };
    offer(1000);
    assembled.push_back(rate(NanosecondsOf([&] {
      for (uint32_t frames = 0; frames < kFrames;) {
        const std::optional<nicd_chunk> chunk = chunks.assembler.Receive(1s);
        Require(chunk && chunk->missing == 0, "the assembler lost packets");
        chunks.assembler.Supply(*chunk);
        ++frames;
      }
    })));
    chunks.assembler.Receive(0s);

    offer(1001);
    std::vector<nicd_entry> entries;
    for (Batch batch; !(batch = bare.TryReceive()).empty();)
      entries.insert(entries.end(), batch.entries().begin(), batch.entries().end());
    Require(entries.size() == size_t{kParts} * kFrames, "the plain reader lost packets");
    copied.push_back(rate(NanosecondsOf([&] {
      for (size_t i = 0; i < entries.size(); ++i) {
        std::memcpy(image + i % kParts * kPayload, entries[i].data + kHeaders,
                    entries[i].length - kHeaders);
        asm volatile("" : : "r"(image) : "memory");
      }
    })));
    bare.ReleaseAll();
  }
  report.Add("8 KiB payloads", "assembler", "Gbit/s", assembled);
  report.Add("8 KiB payloads", "memcpy", "Gbit/s", copied);
  report.AddRatio("assembler_over_memcpy", Over(assembled, copied));
}

volatile uint64_t last_number = 0;

// What a feed handler does at the least: it finds the payload, and reads its number.
uint64_t ReadPlainly(std::span<Reader> lines) {
  uint64_t packets = 0;
  for (uint64_t before = UINT64_MAX; before != packets;) {
    before = packets;
    for (Reader& line : lines) {
      for (const Packet packet : line.TryReceive()) {
        last_number = streams::Big64(packet.udp().value().data + 10);
        ++packets;
      }
      line.ReleaseAll();
    }
  }
  return packets;
}

uint64_t ReadArbitrated(Arbiter& arbiter) {
  uint64_t packets = 0;
  for (std::span<const nicd_event> events; !(events = arbiter.Receive(0s)).empty();
       packets += events.size()) {
    for (const nicd_event& event : events) last_number = event.header.number;
  }
  return packets;
}

// Two lines of MoldUDP64. The cost is for each packet that comes, on either line.
void RacePlainReading(Bench& bench, uint32_t backlog, uint16_t port, Report& report) {
  constexpr uint32_t kPackets = 2048, kMessages = 3;
  Reader ours[] = {bench.Attach(port), bench.Attach(port + 1)};
  Reader plain[] = {bench.Attach(port + 2), bench.Attach(port + 3)};
  Arbiter arbiter(GetProtocol("moldudp64"), ours);
  Series arbitrated, read, excess;
  for (int round = 0; round < kWarmUp + kRounds; ++round) {
    const auto cost = [&](uint16_t first_port, uint64_t expected, const auto& work) {
      const test::FrameBuilder builders[] = {
          test::FrameBuilder({.dst_port = first_port}),
          test::FrameBuilder({.dst_port = static_cast<uint16_t>(first_port + 1)})};
      double time = 0;
      for (uint32_t done = 0; done < kPackets; done += backlog) {
        std::vector<Frame> frames;
        for (uint64_t i = round * kPackets + done; frames.size() < 2 * backlog; ++i) {
          const bool b_leads = (i * 0x9e3779b97f4a7c15) >> 62 == 0;  // One time in four.
          for (const bool line : {b_leads, !b_leads})
            frames.push_back(builders[line].With(test::Mold(1 + i * kMessages, kMessages)));
        }
        bench.Offer(frames);
        uint64_t got = 0;
        time += NanosecondsOf([&] { got = work(); });
        if (got != expected)
          Require(false, absl::StrCat("port ", first_port, " gave ", got, " packets of ", expected,
                                      " in round ", round));
      }
      return time / (2 * kPackets);
    };
    const double with = cost(port, backlog, [&] { return ReadArbitrated(arbiter); });
    const double without = cost(port + 2, 2 * backlog, [&] { return ReadPlainly(plain); });
    if (round < kWarmUp) continue;
    arbitrated.push_back(with);
    read.push_back(without);
    excess.push_back(with - without);
  }
  const std::string group = absl::StrCat("A and B, ", backlog, " waiting on each");
  report.Add(group, "arbiter", "ns/packet", arbitrated);
  report.Add(group, "plain reading", "ns/packet", read);
  report.Add(group, "beyond plain reading", "ns/packet", excess);
}

void Run(Report& report) {
  PinTo(TwoCores()[0]);
  report.Note(
      "The reader's side, on a model of the card, with packets that are in this core's caches.");
  {
    Bench bench;
    RaceMemcpy(bench, report);
    RacePlainReading(bench, 2048, 2000, report);
    RacePlainReading(bench, 32, 3000, report);
    RacePlainReading(bench, 1, 4000, report);
  }
  RaceSpead2(report);
}

}  // namespace
}  // namespace nicd::bench

int main(int argc, char** argv) {
  return nicd::bench::Main(argc, argv, "streams", nicd::bench::Run);
}
