#include "client/streams/assemble/assembler.h"

#include <gmock/gmock.h>

#include <atomic>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "client/streams/tests/traffic.h"

namespace nicd::test {
namespace {

using streams::kSecond;
using testing::ElementsAre;
using testing::FieldsAre;

std::atomic<int64_t> now = 1;

struct Taken {
  nicd_chunk chunk;
  Frame data;
  Frame present;
};

nicd_protocol WithParts(const char* name, uint32_t parts) {
  nicd_protocol protocol = GetProtocol(name);
  protocol.parts = parts;
  return protocol;
}

class Rig {
 public:
  Rig(const nicd_protocol& given, nicd_assembler_options options, uint32_t sources = 1) {
    const streams::Protocol protocol = Checked(given);
    options.size = sizeof options;
    detail::Check(layout.Read(protocol, &options, nullptr));
    assembler = std::make_unique<streams::Assembler>(protocol, layout, [] { return now.load(); });
    for (uint32_t i = 0; i < sources; ++i) assembler->AddSource();
    for (uint32_t i = 0; i < layout.window; ++i) {
      assembler->Supply(
          {.data = memory_.emplace_back(layout.slots * layout.slot_bytes, 0xee).data(),
           .present = memory_.emplace_back(layout.slots, 0xee).data()});
    }
  }

  void Send(const Wire& wire, uint32_t source = 0) {
    for (std::span left(wire.entries); !left.empty(); Collect())
      left = left.subspan(detail::Check(assembler->Add(source, left)));
  }
  void Send(const std::vector<Frame>& payloads, uint32_t source = 0) {
    Wire wire;
    for (const Frame& payload : payloads) wire.Add(payload);
    Send(wire, source);
  }
  void Flush() {
    assembler->Flush();
    Collect();
  }

  void Collect() {
    for (nicd_chunk chunk; assembler->Take(chunk, /*may_expire=*/true); assembler->Supply(chunk)) {
      const std::lock_guard lock(mutex_);
      taken[chunk.index] = {chunk, Frame(chunk.data, chunk.data + layout.slots * layout.slot_bytes),
                            Frame(chunk.present, chunk.present + layout.slots)};
    }
  }

  // Each chunk's number, and a character for each slot.
  std::vector<std::string> Maps() const {
    std::vector<std::string> maps;
    for (const auto& [index, each] : taken) {
      std::string& map = maps.emplace_back(std::to_string(each.chunk.number) + ":");
      for (uint32_t slot = 0; slot < layout.slots; ++slot)
        map += each.present[slot] != 0                             ? '#'
               : slot >= each.chunk.begin && slot < each.chunk.end ? '0'
                                                                   : '.';
    }
    return maps;
  }

  // What the chunks cover, with zeros for those that never came. A string for each run.
  std::vector<Frame> Runs() const {
    std::vector<Frame> runs(1);
    for (const auto& [index, each] : taken) {
      if ((each.chunk.flags & NICD_CHUNK_RESTART) != 0) runs.emplace_back();
      Frame& run = runs.back();
      run.resize(run.size() + each.chunk.lost_before * layout.slot_bytes);
      run.insert(run.end(), each.data.begin() + each.chunk.begin * layout.slot_bytes,
                 each.data.begin() + each.chunk.end * layout.slot_bytes);
    }
    return runs;
  }

  streams::Layout layout;
  std::unique_ptr<streams::Assembler> assembler;
  std::map<uint64_t, Taken> taken;

 private:
  std::deque<Frame> memory_;
  std::mutex mutex_;
};

std::vector<Frame> Rtps(const std::vector<uint64_t>& numbers) {
  std::vector<Frame> payloads;
  for (const uint64_t number : numbers) payloads.push_back(Rtp(number, Data(number)));
  return payloads;
}

TEST(Assembler, AChunkClosesWhenItIsFullPushedOutOrIdle) {
  Rig rig(GetProtocol("rtp"), {.slot_bytes = 16, .numbers = 4, .window = 2});
  rig.Send(Rtps({10, 11, 13, 14, 15}));
  EXPECT_THAT(rig.Maps(), ElementsAre());
  rig.Send(Rtps({16, 12}));
  EXPECT_THAT(rig.Maps(), ElementsAre("8:..##", "12:####"));
  rig.Send(Rtps({18}));
  now += kSecond - 1;
  rig.Collect();
  EXPECT_EQ(rig.taken.size(), 2);
  ++now;
  rig.Collect();
  // After a pause the stream goes on in the same numbers, and nothing counts twice.
  rig.Send(Rtps({19, 17, 18}));
  EXPECT_THAT(rig.Maps(), ElementsAre("8:..##", "12:####", "16:#0#.", "16:...#"));
  const nicd_stream_counts counts = rig.assembler->counts();
  EXPECT_THAT(std::tuple(counts.lost, counts.late, counts.repeated), FieldsAre(1, 1, 1));
}

TEST(Assembler, OneWildNumberMovesNothing) {
  for (const uint64_t wild : {30, 90, 30000}) {
    Rig rig(GetProtocol("rtp"), {.slot_bytes = 16, .numbers = 4, .window = 2});
    rig.Send(Rtps({4, 6, wild, 5, 7}));
    rig.Flush();
    EXPECT_THAT(rig.Maps(), ElementsAre("4:####"));
    EXPECT_EQ(rig.assembler->counts().strays, 1);
  }
}

TEST(Assembler, ShortPayloadsArePaddedAndLongOnesRefused) {
  Rig rig(GetProtocol("rtp"), {.slot_bytes = 2, .numbers = 3});
  rig.Send({Rtp(0, {1}), Rtp(1, {2, 2, 2}), Rtp(2, {3, 3})});
  rig.Flush();
  EXPECT_THAT(rig.Runs(), ElementsAre(Frame{1, 0, 0, 0, 3, 3}));
  EXPECT_EQ(rig.assembler->counts().malformed, 1);
}

// Packets that follow one another in a batch take a faster path, which has checks of its own.
TEST(Assembler, APacketAmongGoodOnesIsCheckedToo) {
  const Frame too_long = Rtp(4, {9, 9}), of_another_source = Rtp(4, {9}, 8);
  for (const Frame& bad : {too_long, of_another_source}) {
    Rig rig(GetProtocol("rtp"), {.slot_bytes = 1, .numbers = 6});
    rig.Send({Rtp(0, {1}), Rtp(1, {2}), Rtp(2, {3}), Rtp(3, {4}), bad, Rtp(5, {6})});
    rig.Flush();
    EXPECT_THAT(rig.Runs(), ElementsAre(Frame{1, 2, 3, 4, 0, 6}));
    const nicd_stream_counts counts = rig.assembler->counts();
    EXPECT_EQ(bad == too_long ? counts.malformed : counts.strays, 1);
  }
}

TEST(Assembler, AHeapStaysInsideItsSlot) {
  Rig rig(GetProtocol("spead"), {.slot_bytes = 4, .numbers = 3});
  std::vector<Frame> packets;
  for (uint32_t offset = 0; offset < 6; ++offset) {
    // A heap need not state its size. This gives that item an unknown id.
    packets.emplace_back(Spead(0, 0, offset, {7}))[17] = 0x7f;
  }
  packets.push_back(Spead(1, 5, 0, {9}));
  packets.push_back(Spead(2, 4, 0, {1, 2, 3, 4}));
  rig.Send(packets);
  rig.Flush();
  EXPECT_THAT(rig.Runs(), ElementsAre(Frame{7, 7, 7, 7, 0, 0, 0, 0, 1, 2, 3, 4}));
  EXPECT_EQ(rig.assembler->counts().malformed, 3);
}

TEST(Assembler, APacketOfAChunkThatNeverOpenedIsLate) {
  Rig rig(GetProtocol("rtp"), {.slot_bytes = 16, .numbers = 4, .window = 2});
  rig.Send(Rtps({0, 1, 2, 3, 12, 13, 14, 15}));
  rig.Flush();
  rig.Send(Rtps({5}));
  const nicd_stream_counts counts = rig.assembler->counts();
  EXPECT_THAT(std::tuple(counts.lost, counts.late, counts.repeated), FieldsAre(8, 1, 0));
}

TEST(Assembler, ALonePacketComesOutInTime) {
  Rig rig(WithParts("sls", 3), {.slot_bytes = 16});
  rig.Send({Sls(9, 1, Data(1))});
  for (int i = 0; i < 2; ++i, rig.Collect()) now += kSecond;
  EXPECT_THAT(rig.Maps(), ElementsAre("9:0#0"));
}

TEST(Assembler, ThisHostsLossIsToldApart) {
  Rig rig(GetProtocol("rtp"), {.slot_bytes = 16, .numbers = 4});
  Wire wire;
  for (const uint64_t number : {0, 1, 3, 6, 12}) {
    wire.Add(Rtp(number));
    if (number == 3 || number == 6) wire.AddGap(number == 3 ? 2 : 0);
  }
  wire.AddEnd();
  rig.Send(wire);
  EXPECT_EQ(rig.assembler->counts().lost, 8);
  EXPECT_EQ(rig.assembler->counts().lost_in_nicd, 7);
}

TEST(Assembler, ASourceThatIsAheadWaitsUnlessTheOtherIsSilent) {
  Rig rig(WithParts("sls", 2), {.slot_bytes = 16, .window = 2}, 2);
  Wire ahead;
  for (uint64_t frame = 0; frame < 10; ++frame) ahead.Add(Sls(frame, 0, Data(frame)));
  const size_t taken = rig.assembler->Add(0, ahead.entries);
  EXPECT_EQ(taken, 2);
  rig.Send({Sls(0, 1, Data(0))}, 1);
  // Packets outside the sequence are no reason to wait longer.
  for (std::span left = std::span(ahead.entries).subspan(taken); !left.empty();
       now += kSecond / 2) {
    left = left.subspan(rig.assembler->Add(0, left));
    rig.Send({Frame{1}}, 1);
  }
  EXPECT_EQ(rig.Maps().at(0), "0:##");
  rig.Flush();
  EXPECT_EQ(rig.taken.size(), 10);
}

TEST(Assembler, SourcesThatTakeTurnsWithWholeFramesLoseNothing) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const uint32_t sources = 2 + seed % 4;
    Rig rig(WithParts("sls", 2), {.slot_bytes = 16, .window = 2 + seed % 7}, sources);
    std::vector<Wire> wires(sources);
    for (uint64_t i = 0; i < 240; ++i) wires[i / 2 % sources].Add(Sls(i / 2, i % 2, Data(i)));
    for (Wire& wire : wires) wire.AddEnd();
    for (bool any = true; std::exchange(any, false); rig.Collect()) {
      for (uint32_t i = 0; i < sources; ++i) {
        std::vector<nicd_entry>& left = wires[i].entries;
        const std::span batch(left.data(), std::min<size_t>(left.size(), 2 + random() % 40));
        left.erase(left.begin(), left.begin() + rig.assembler->Add(i, batch));
        any |= !left.empty();
      }
    }
    const nicd_stream_counts counts = rig.assembler->counts();
    ASSERT_THAT(std::tuple(rig.taken.size(), counts.lost, counts.late), FieldsAre(120, 0, 0))
        << seed;
  }
}

TEST(Assembler, OpenChunksComeOutThoughAPacketWaitsForMemory) {
  Rig rig(WithParts("sls", 2), {.slot_bytes = 16, .window = 2});
  Wire wire;
  for (const uint64_t frame : {1, 2, 3}) wire.Add(Sls(frame, 0));
  rig.assembler->Add(0, wire.entries);
  nicd_chunk chunk;
  EXPECT_TRUE(rig.assembler->Take(chunk, true));
  EXPECT_FALSE(rig.assembler->Take(chunk, true));
  now += kSecond;
  EXPECT_TRUE(rig.assembler->Take(chunk, true));
  EXPECT_EQ(chunk.number, 2);
}

TEST(Assembler, ThreadsFillEachChunkTogether) {
  constexpr uint32_t kThreads = 3, kParts = 12, kFrames = 300;
  Rig rig(WithParts("sls", kParts), {.slot_bytes = 256, .window = 3}, kThreads);
  Wire wires[kThreads];
  Frame wanted;
  for (uint64_t i = 0; i < kFrames * kParts; ++i) {
    wires[i % kThreads].Add(Sls(i / kParts, i % kParts, Data(i, 256)));
    wanted = std::move(wanted) + Data(i, 256);
  }
  {
    std::vector<std::jthread> threads;
    for (uint32_t i = 0; i < kThreads; ++i) {
      wires[i].AddEnd();
      threads.emplace_back([&, i] { rig.Send(wires[i], i); });
    }
  }
  rig.Collect();
  EXPECT_TRUE(rig.Runs() == std::vector<Frame>{wanted});
  EXPECT_EQ(rig.assembler->counts().lost, 0);
}

TEST(Assembler, ImpossibleLayoutsAreRefused) {
  EXPECT_THROW(Assembler(GetProtocol("moldudp64"), {.slot_bytes = 1}), Error);
  EXPECT_THROW(Assembler(GetProtocol("sls"), {.slot_bytes = 1}), Error);
  EXPECT_THROW(Assembler(GetProtocol("rtp"), {}), Error);
  EXPECT_THROW(Assembler(WithParts("sls", 1 << 20), {.slot_bytes = 1, .numbers = 1 << 20}), Error);
}

// The reference is an array for each run, into which every packet that was sent is copied.
class AssemblerProperty : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, AssemblerProperty,
                         testing::Values("rtp", "vita49", "sls", "gvsp", "spead"));

TEST_P(AssemblerProperty, EqualsAnArrayOfWhatWasSent) {
  const std::string name = GetParam();
  const uint32_t parts = name == "rtp" || name == "vita49" ? 1 : 4;
  constexpr uint64_t kPackets = 1200;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const uint32_t queues = name == "vita49" ? 1 : 1 + seed % 3;
    const uint32_t numbers = (12 + random() % 40) / parts;
    Rig rig(
        WithParts(name.c_str(), parts == 1 || name == "spead" ? 0 : parts),
        {.slot_bytes = name == "spead" ? 64U : 16U, .numbers = numbers, .window = 3 + seed % 3});
    std::multimap<uint64_t, Frame> arrivals;
    std::vector<Frame> wanted;
    uint64_t repeats = 0, strays = 0, lost = 0;
    // Each protocol whose number is narrow wraps in the first run.
    for (const uint64_t first : {65400, 20000}) {
      Frame& array = wanted.emplace_back(kPackets * 16);
      std::set<uint64_t> incomplete;
      for (uint64_t i = 0, outage = 0; i < kPackets; ++i) {
        const bool is_inside = i > 30 && i < kPackets - 30;
        const Frame data = Data(first + i);
        const auto make = [&](uint64_t number) {
          if (name == "rtp") return Rtp(number, data);
          if (name == "vita49") return Vita(number, data);
          if (name == "sls") return Sls(number, i % parts, data);
          if (name == "gvsp") return Gvsp((number - 1) % 65535 + 1, 1 + i % parts, 3, data);
          return Spead(number, 64, i % parts * 16, data);
        };
        if (is_inside && i < 500 && i > outage + 50 && random() % 300 == 0) outage = i + 500;
        const int copies = i < outage                        ? 0
                           : is_inside && random() % 10 == 0 ? 2 * (random() % 2)
                                                             : 1;
        const uint64_t time = wanted.size() * kPackets + i;
        if (copies == 0) {
          incomplete.insert(name == "spead" ? i / parts : i);
          continue;
        }
        std::ranges::copy(data, &array[i * 16]);
        repeats += copies - 1;
        for (int copy = 0; copy < copies; ++copy)
          arrivals.emplace(time + (is_inside ? random() % 4 : 0), make(first + i / parts));
        if (is_inside && i % 211 == 0) arrivals.emplace(time, make(first + 8000 + 1500 * ++strays));
      }
      lost += incomplete.size();
    }
    Wire wire;
    for (const auto& [time, payload] : arrivals) {
      wire.Add(payload, {.queue = static_cast<uint16_t>(random() % queues),
                         .link_bytes = random() % 8 == 0 ? 33 : UINT32_MAX});
    }
    rig.Send(wire);
    rig.Flush();
    const nicd_stream_counts counts = rig.assembler->counts();
    ASSERT_THAT(std::tuple(counts.packets, counts.lost, counts.late, counts.repeated, counts.strays,
                           counts.restarts),
                FieldsAre(arrivals.size(), lost, 0, repeats, strays, 1))
        << "seed " << seed;
    ASSERT_TRUE(rig.Runs() == wanted) << "seed " << seed;
  }
}

}  // namespace
}  // namespace nicd::test
