#include "client/streams/arbitrate/arbiter.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "client/streams/tests/traffic.h"

namespace nicd::test {
namespace {

using streams::kMillisecond;
using testing::ElementsAre;
using testing::IsEmpty;
using Log = std::vector<std::string>;

int64_t now = 0;
int clock_reads = 0;

std::string Range(uint64_t first, uint64_t count) {
  return std::to_string(first) + (count > 1 ? "-" + std::to_string(first + count - 1) : "");
}

class Rig {
 public:
  explicit Rig(const char* protocol, nicd_arbiter_options options = {}, uint32_t lines = 2)
      : arbiter(
            std::make_unique<streams::Arbiter>(Checked(GetProtocol(protocol)), options, lines, [] {
              ++clock_reads;
              return now;
            })) {}

  // The wire goes before the next call, so that a sanitizer sees anything held without a copy.
  Log Send(uint32_t line, const std::vector<Frame>& payloads, Wire::How how = {}) {
    Wire wire;
    for (const Frame& payload : payloads) wire.Add(payload, how);
    return Send(line, wire);
  }
  Log Send(uint32_t line, const Wire& wire) {
    arbiter->Offer(line, wire.entries);
    return Collect();
  }
  Log SendBoth(const std::vector<Frame>& payloads) {
    Send(0, payloads);
    return Send(1, payloads);
  }
  Log Wait(int64_t time) {
    now += time;
    return Collect();
  }
  Log Finish() {
    arbiter->Finish();
    return Collect();
  }

  Log Collect() {
    Log log;
    nicd_event events[3];
    while (const int count = arbiter->Next(events)) {
      if (events[0].kind == NICD_KIND_END) break;
      for (const nicd_event& event : std::span(events, count)) {
        log.push_back(Describe(event));
        if (inspect) inspect(event);
      }
    }
    return log;
  }

  std::unique_ptr<streams::Arbiter> arbiter;
  std::function<void(const nicd_event&)> inspect;

 private:
  static std::string Describe(const nicd_event& event) {
    const nicd_header& header = event.header;
    const std::string part = header.part != 0 ? "." + std::to_string(header.part) : "";
    switch (event.kind) {
      case NICD_KIND_DATA:
        return "AB"[event.line % 2] + Range(header.number + event.skip, header.count - event.skip) +
               part;
      case NICD_KIND_GAP:
        return "gap " + std::to_string(header.number) + part + "+" + std::to_string(event.lost) +
               (event.lost_in_nicd != 0 ? " here" : "");
      case NICD_KIND_RESTART:
        return "restart";
      case NICD_KIND_SESSION_END:
        return "end";
      default:
        return "other";
    }
  }
};

TEST(Arbiter, APacketInOrderIsNeitherCopiedNorTimed) {
  Rig rig("moldudp64");
  EXPECT_THAT(rig.SendBoth({Mold(1, 2)}), ElementsAre("A1-2"));
  Wire wire;
  wire.Add(Mold(3, 1));
  rig.inspect = [&](const nicd_event& event) { EXPECT_EQ(event.data, wire.entries[0].data + 62); };
  clock_reads = 0;
  EXPECT_THAT(rig.Send(1, wire), ElementsAre("B3"));
  EXPECT_THAT(rig.Send(0, wire), IsEmpty());
  EXPECT_EQ(clock_reads, 0);
}

TEST(Arbiter, TheStartIsTheLowestOfAllLines) {
  Rig rig("moldudp64");
  EXPECT_THAT(rig.Send(0, {Mold(3, 1), Mold(4, 1)}), IsEmpty());
  EXPECT_THAT(rig.Send(1, {Mold(1, 2)}), ElementsAre("B1-2", "A3", "A4"));

  Rig alone("moldudp64");
  EXPECT_THAT(alone.Send(0, {Mold(3, 1)}), IsEmpty());
  EXPECT_THAT(alone.Wait(50 * kMillisecond), ElementsAre("A3"));
}

TEST(Arbiter, AGapEndsWhenEveryLineHasPassedItOrTimeIsUp) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1)});
  EXPECT_THAT(rig.Send(0, {Mold(6, 2)}), IsEmpty());
  EXPECT_THAT(rig.Send(1, {Mold(2, 1)}), ElementsAre("B2"));
  EXPECT_THAT(rig.Send(1, {Mold(5, 4)}), ElementsAre("gap 3+2", "B5-8"));

  EXPECT_THAT(rig.Send(0, {Mold(10, 1)}), IsEmpty());
  EXPECT_THAT(rig.Wait(30 * kMillisecond), IsEmpty());
  EXPECT_THAT(rig.Send(0, {Mold(12, 1)}), IsEmpty());
  EXPECT_THAT(rig.Wait(20 * kMillisecond - 1), IsEmpty());
  EXPECT_THAT(rig.Wait(1), ElementsAre("gap 9+1", "A10"));
  EXPECT_THAT(rig.Wait(30 * kMillisecond), ElementsAre("gap 11+1", "A12"));
  EXPECT_THAT(rig.Send(1, {Mold(9, 1), Mold(10, 1), Mold(12, 3)}), ElementsAre("B13-14"));
  EXPECT_EQ(rig.arbiter->counts().late, 1);
}

TEST(Arbiter, EveryPacketOfAReportedGapIsLate) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1), Mold(2, 1)});
  rig.Send(0, {Mold(6, 1), Mold(7, 1)});
  EXPECT_THAT(rig.Wait(50 * kMillisecond), ElementsAre("gap 3+3", "A6", "A7"));
  EXPECT_THAT(rig.Send(1, {Mold(3, 1), Mold(4, 1), Mold(5, 1), Mold(6, 1)}), IsEmpty());
  EXPECT_EQ(rig.arbiter->counts().late, 3);
}

TEST(Arbiter, TheEndOfABatchDoesNotCostALineTheRace) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1)});
  Wire a, b;
  a.Add(Mold(2, 1), {.nanoseconds = 20});
  for (const uint64_t number : {2, 3}) b.Add(Mold(number, 1), {.nanoseconds = 10 * number + 5});
  rig.arbiter->Offer(0, a.entries, /*may_have_more=*/true);
  EXPECT_THAT(rig.Send(1, b), ElementsAre("A2"));
  EXPECT_THAT(rig.Send(0, {Mold(3, 1)}, {.nanoseconds = 30}), ElementsAre("A3"));
}

TEST(Arbiter, ALineWhoseClockIsAheadStillFillsAGap) {
  Rig rig("moldudp64", {.hold_bytes = 10'000});
  rig.SendBoth({Mold(1, 1)});
  Wire a;
  for (uint64_t number = 3; number <= 500; ++number)
    a.Add(Mold(number, 1), {.nanoseconds = number});
  rig.arbiter->Offer(0, a.entries);
  EXPECT_THAT(rig.Send(1, {Mold(2, 1)}, {.nanoseconds = 1'000'000}), testing::Contains("B2"));
  EXPECT_EQ(rig.arbiter->counts().messages, 500);
}

TEST(Arbiter, ALinesBacklogIsReadBeforeTimeRunsOut) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1)});
  rig.Send(0, {Mold(4, 1)});
  now += 1000 * kMillisecond;
  EXPECT_THAT(rig.Send(1, {Mold(2, 1), Mold(3, 1)}), ElementsAre("B2", "B3", "A4"));
}

TEST(Arbiter, HeartbeatsRevealALostTail) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1), Mold(2, 0)});
  EXPECT_THAT(rig.SendBoth({Mold(5, 0)}), ElementsAre("gap 2+3"));
  EXPECT_THAT(rig.Send(0, {Mold(5, 1), Mold(6, 0xffff), Mold(6, 0xffff)}),
              ElementsAre("A5", "end"));
}

TEST(Arbiter, ANewSessionWaitsForTheSlowerLinesOldOne) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(7, 1)});
  EXPECT_THAT(rig.Send(0, {Mold(2, 1, 'B'), Mold(3, 1, 'B')}), IsEmpty());
  EXPECT_THAT(rig.Send(1, {Mold(8, 1)}), ElementsAre("B8"));
  EXPECT_THAT(rig.Wait(50 * kMillisecond), ElementsAre("restart", "gap 1+1", "A2", "A3"));
  EXPECT_THAT(rig.Send(1, {Mold(9, 1), Mold(10, 1), Mold(3, 2, 'B')}), ElementsAre("B4"));
}

TEST(Arbiter, EachSessionEndsOnce) {
  Rig rig("moldudp64");
  EXPECT_THAT(rig.SendBoth({Mold(1, 1), Mold(2, 0xffff)}), ElementsAre("A1", "end"));
  EXPECT_THAT(rig.SendBoth({Mold(1, 1, 'B'), Mold(2, 0xffff, 'B')}),
              ElementsAre("restart", "A1", "end"));
}

TEST(Arbiter, TheNextNumberOfAnotherSessionIsNotHandedOn) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(1, 1), Mold(2, 1)});
  EXPECT_THAT(rig.Send(0, {Mold(3, 1), Mold(4, 1), Mold(5, 1, 'X')}), ElementsAre("A3", "A4"));
  EXPECT_THAT(rig.Send(1, {Mold(3, 3)}), ElementsAre("B5"));
}

TEST(Arbiter, OnlyTheLatestWildPacketsAreKept) {
  for (const uint64_t wild_packets : {3, 100}) {
    Rig rig("moldudp64", {}, 1);
    rig.Send(0, {Mold(1, 1), Mold(2, 1)});
    for (uint64_t i = 1; i <= wild_packets; ++i) rig.Send(0, {Mold(10'000 * i, 1)});
    // The stream now goes on from the first of them.
    const Log log = rig.Send(0, {Mold(10'001, 1), Mold(10'002, 1)});
    EXPECT_THAT(log, testing::Contains("A10001"));
    EXPECT_EQ(std::ranges::count(log, "A10000"), wild_packets == 3 ? 1 : 0);
  }
}

TEST(Arbiter, OneWildNumberMovesNothing) {
  for (const uint64_t wild : {uint64_t{60}, uint64_t{5000}, UINT64_MAX - 5}) {
    Rig rig("moldudp64");
    rig.SendBoth({Mold(1, 1)});
    EXPECT_THAT(rig.SendBoth({Mold(wild, 1)}), IsEmpty());
    rig.SendBoth({Mold(2, 1)});
    EXPECT_THAT(rig.Wait(100 * kMillisecond), IsEmpty());
    EXPECT_THAT(rig.Send(0, {Mold(3, 1), Mold(4, 1, 'X'), Mold(4, 1)}), ElementsAre("A3", "A4"));
    EXPECT_THAT(rig.Finish(), IsEmpty());
    EXPECT_EQ(rig.arbiter->stream(0).strays, 2);
  }
}

TEST(Arbiter, AWildFirstPacketIsRecoveredFrom) {
  Rig rig("moldudp64", {}, 1);
  rig.Send(0, {Mold(1 << 30, 1)});
  rig.Wait(50 * kMillisecond);
  EXPECT_THAT(rig.Send(0, {Mold(1, 1), Mold(2, 1)}), ElementsAre("restart", "A1", "A2"));
}

TEST(Arbiter, AWildCountWidensNothing) {
  Rig rig("moldudp64", {}, 1);
  rig.Send(0, {Mold(1, 1), Mold(2, 1), Mold(900, 64)});
  EXPECT_THAT(rig.Wait(50 * kMillisecond), IsEmpty());
  EXPECT_THAT(rig.Send(0, {Mold(3, 1)}), ElementsAre("A3"));
}

TEST(Arbiter, ARestartThatOneLineTakesBackIsNone) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(5000, 1), Mold(5001, 1)});
  rig.Send(1, {Mold(1, 1, 'X'), Mold(5002, 1)});
  EXPECT_THAT(rig.Wait(50 * kMillisecond), IsEmpty());
  EXPECT_THAT(rig.Send(0, {Mold(5002, 1), Mold(5003, 1)}), ElementsAre("A5003"));
  EXPECT_THAT(rig.Send(1, {Mold(5003, 1), Mold(5004, 1)}), ElementsAre("B5004"));
  EXPECT_EQ(rig.arbiter->stream(1).repeated, 0);
}

TEST(Arbiter, EveryLineComesBackFromARestartThatWasBelieved) {
  Rig rig("moldudp64");
  rig.SendBoth({Mold(5000, 1), Mold(5001, 1)});
  rig.Send(1, {Mold(1, 1, 'X')});
  EXPECT_THAT(rig.Wait(50 * kMillisecond), ElementsAre("restart", "B1"));
  rig.Send(1, {Mold(5002, 1), Mold(5003, 1)});
  EXPECT_THAT(rig.Send(0, {Mold(5002, 1), Mold(5003, 1), Mold(5004, 1)}),
              testing::IsSupersetOf({"B5002", "B5003", "A5004"}));
}

TEST(Arbiter, ALatePacketDoesNotDiscreditThoseThatAreHeld) {
  Rig rig("rtp", {.flags = NICD_LINES_REORDER}, 1);
  rig.Send(0, {Rtp(8), Rtp(9), Rtp(40), Rtp(41), Rtp(10)});
  EXPECT_THAT(rig.Finish(), ElementsAre("A8", "A9", "A10", "gap 11+29", "A40", "A41"));
}

TEST(Arbiter, WhatIsHeldIsBounded) {
  Rig rig("mdp3", {.timeout_ns = NICD_FOREVER, .hold_bytes = 10'000});
  for (uint32_t number = 0; number < 2000; number += 2) {
    Frame payload;
    PutLittle(payload, number, 100);
    rig.Send(0, {payload});
    ASSERT_LE(rig.arbiter->counts().held_bytes, 10'000);
  }
  rig.Finish();
  EXPECT_EQ(rig.arbiter->counts().packets, 1000);
  EXPECT_EQ(rig.arbiter->counts().lost, 999);
}

TEST(Arbiter, CountsTheRaceAndThisHostsPartInAGap) {
  Rig rig("rtp");
  Wire a, b;
  for (uint64_t i = 1; i <= 10; ++i) {
    a.Add(Rtp(i), {.nanoseconds = 1000 * i + (i <= 7 ? 0 : 50)});
    b.Add(Rtp(i), {.nanoseconds = 1000 * i + 20});
  }
  a.AddGap(2);
  for (Wire* wire : {&a, &b}) wire->Add(Rtp(13), {.nanoseconds = 20'000});
  rig.arbiter->Offer(0, a.entries);
  EXPECT_THAT(rig.Send(1, b), testing::Contains("gap 11+2 here"));
  EXPECT_THAT(rig.arbiter->race(0), testing::FieldsAre(0, 0, 8, 3, 8, 140, 20));
  EXPECT_THAT(rig.arbiter->race(1), testing::FieldsAre(0, 0, 3, 8, 3, 90, 30));
  EXPECT_EQ(rig.arbiter->counts().lost_in_nicd, 2);
  EXPECT_EQ(rig.arbiter->stream(0).lost_in_nicd, 2);
  EXPECT_EQ(rig.arbiter->stream(1).lost_in_nicd, 0);
}

TEST(Arbiter, PacketsOutsideTheSequenceComeOnce) {
  Rig rig("gvsp");
  rig.SendBoth({Gvsp(1, 1, 3), Gvsp(1, 2, 2)});
  const std::vector<Frame> block = {Gvsp(2, 0, 1), Gvsp(2, 1, 3), Gvsp(2, 2, 2)};
  EXPECT_THAT(rig.Send(0, block), ElementsAre("other", "A2", "other"));
  EXPECT_THAT(rig.Send(1, block), IsEmpty());
}

TEST(Arbiter, LearnsHowManyPartsAFrameHas) {
  Rig rig("sls", {.flags = NICD_LINES_REORDER}, 1);
  rig.Send(0, {Sls(1, 1), Sls(2, 0), Sls(2, 1), Sls(2, 9999), Sls(2, 2), Sls(4, 0), Sls(4, 1)});
  EXPECT_THAT(rig.Wait(50 * kMillisecond), ElementsAre("gap 1+1", "A1.1", "gap 1.2+1", "A2", "A2.1",
                                                       "A2.2", "gap 3+3", "A4", "A4.1"));
  EXPECT_THAT(rig.Send(0, {Sls(4, 2), Sls(5, 0)}), ElementsAre("A4.2", "A5"));
  rig.Send(0, {Sls(1ULL << 50, 0), Sls(1ULL << 50, 1)});
  EXPECT_THAT(rig.Finish(), testing::IsSupersetOf({"gap 5.1+2", "restart"}));
}

// The reference is the union of what the lines carried: its messages in order, with a gap for each
// hole. Lines cut the messages into different packets, lag, lose, repeat and, if allowed, reorder.
class ArbiterProperty : public testing::TestWithParam<std::tuple<const char*, bool>> {};
INSTANTIATE_TEST_SUITE_P(, ArbiterProperty,
                         testing::Combine(testing::Values("moldudp64", "rtp"), testing::Bool()));

TEST_P(ArbiterProperty, EqualsTheUnionOfTheLines) {
  const auto [name, reorders] = GetParam();
  const bool is_mold = name == std::string("moldudp64");
  constexpr uint64_t kRun = 1500;
  for (uint32_t seed = 0; seed < 25; ++seed) {
    std::mt19937 random(seed);
    const uint32_t lines = 1 + seed % 3;
    // The RTP stream wraps in its first run, and restarts once with its source and once without.
    const uint64_t firsts[] = {is_mold ? 1U : 65000U, is_mold ? 1U : 30000U, is_mold ? 1U : 200U};
    std::multimap<uint64_t, std::pair<uint32_t, Frame>> arrivals;
    std::set<uint64_t> carried[3];
    for (uint32_t line = 0; line < lines; ++line) {
      const uint64_t lag = random() % 400;
      for (uint32_t run = 0; run < 3; ++run) {
        for (uint64_t i = 0, count = 1; i < kRun; i += count) {
          const bool is_inside = i > 40 && i < kRun - 400;
          if (is_inside && random() % 400 == 0) i += 110 + random() % 200;
          count = is_mold ? std::min(1 + random() % 5, kRun - i) : 1;
          const uint64_t number = firsts[run] + i;
          const auto make = [&](uint64_t first) {
            return is_mold ? Mold(first, count, 'A' + run) : Rtp(first, Data(number), run / 2);
          };
          const uint64_t time = run * kRun + i + lag;
          if (is_inside && i % 97 == 0)
            arrivals.insert({time, {line, make(number + 20'000 + 4000 * line)}});
          for (int copies = is_inside && random() % 4 == 0 ? 2 * (random() % 4 == 0) : 1;
               copies-- != 0;) {
            arrivals.insert(
                {time + (reorders && is_inside ? random() % 10 : 0), {line, make(number)}});
            for (uint64_t j = 0; j < count; ++j) carried[run].insert(number + j);
          }
        }
      }
    }
    const uint64_t mask = is_mold ? UINT64_MAX : 0xffff;
    Log wanted, got;
    uint64_t messages = 0, gaps = 0;
    for (uint32_t run = 0; run < 3; ++run) {
      if (run != 0) wanted.push_back("restart");
      uint64_t next = firsts[run];
      for (const uint64_t number : carried[run]) {
        if (number != next) wanted.push_back("gap " + Range(next & mask, number - next));
        wanted.push_back(std::to_string(number));
        ++messages;
        gaps += number != next;
        next = number + 1;
      }
    }

    Rig rig(name, {.flags = reorders ? uint32_t{NICD_LINES_REORDER} : 0}, lines);
    std::vector<uint8_t> scratch;
    rig.inspect = [&](const nicd_event& event) {
      if (event.kind == NICD_KIND_RESTART) got.push_back("restart");
      if (event.kind == NICD_KIND_GAP)
        got.push_back("gap " + Range(event.header.number, event.lost));
      for (uint32_t i = event.skip; event.kind == NICD_KIND_DATA && i < event.header.count; ++i) {
        const Bytes data = DataOf(event, scratch);
        got.push_back(std::to_string(is_mold ? streams::Big64(&data[10 * i + 2])
                                             : CheckNumbered(data).value()));
      }
    };
    for (const auto& [time, packet] : arrivals) {
      now = static_cast<int64_t>(time) * 50'000;
      rig.Send(packet.first, {packet.second}, {.link_bytes = random() % 8 == 0 ? 50 : UINT32_MAX});
    }
    rig.Finish();
    const auto [ours, theirs] = std::ranges::mismatch(got, wanted);
    ASSERT_TRUE(got == wanted) << "seed " << seed << ": " << (ours == got.end() ? "nothing" : *ours)
                               << " for " << (theirs == wanted.end() ? "nothing" : *theirs);
    const nicd_arbiter_counts counts = rig.arbiter->counts();
    ASSERT_THAT(
        std::tuple(counts.messages, counts.gaps, counts.lost, counts.restarts, counts.held_bytes),
        testing::FieldsAre(messages, gaps, 3 * kRun - messages, 2, 0))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace nicd::test
