#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <random>
#include <thread>
#include <vector>

#include "shm/fd.h"
#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace nicd::shm {
namespace {

constexpr uint32_t kEntries = kMinRingEntries;
constexpr uint32_t kSlots = 32;  // So few that they run out, and are reused all the time.
constexpr uint32_t kTableDescriptors = 2 * kEntries;

// Every word of it says its position.
Descriptor DescriptorAt(uint64_t position) {
  const auto low = static_cast<uint32_t>(position);
  return {position, ~position, low, ~low, low};
}

bool operator==(const Descriptor& a, const DescriptorWords& b) {
  return std::bit_cast<DescriptorWords>(a) == b;
}

// Whether it is the packet or the gap that the test put at this position.
bool Belongs(const Descriptor& got, uint64_t position) {
  return got.flags == kGap ? got.offset == position
                           : got == std::bit_cast<DescriptorWords>(DescriptorAt(position));
}

// By whether the ring has spans. Both ends use the same addresses, or TSan could not relate their
// accesses.
class RingTest : public testing::TestWithParam<bool> {
 protected:
  // With `jump`, in the other of two tables. A descriptor's place is reused a ring later.
  void Append(uint32_t count, bool jump = false) {
    table_ ^= jump ? kEntries : 0;
    while (count > 0) {
      const uint32_t at = writer_.head() % kEntries;
      const uint32_t piece = std::min(count, kEntries - at);
      for (uint32_t i = 0; i < piece; ++i)
        tables_[table_ + at + i] = DescriptorAt(writer_.head() + i);
      writer_.Append(&tables_[table_ + at], piece, writer_.head());
      count -= piece;
    }
  }

  void ExpectRuns(uint64_t position) {
    for (const uint64_t head = reader_.Refresh(); position < head;) {
      for (const Descriptor& got : reader_.RunAt(position)) ASSERT_TRUE(Belongs(got, position++));
    }
  }

  struct {
    RingHeader header;
    Descriptor slots[kEntries];
  } memory_ = {};
  CursorPage cursor_ = {};
  std::vector<Descriptor> tables_{kTableDescriptors};
  uint32_t table_ = 0;
  RingWriter writer_{&memory_, &cursor_, kEntries, Clock::kDevice,
                     GetParam() ? RingWriter::Spans{tables_.data(), kSlots} : RingWriter::Spans{}};
  RingReader reader_{&memory_, &cursor_, GetParam() ? tables_.data() : nullptr};
};
INSTANTIATE_TEST_SUITE_P(Spans, RingTest, testing::Bool());

using SpanTest = RingTest;
INSTANTIATE_TEST_SUITE_P(Spans, SpanTest, testing::Values(true));

TEST_P(RingTest, ShowsOnlyWhatIsPublishedAndKeepsTheClosingSlots) {
  Append(writer_.room());
  EXPECT_EQ(reader_.Refresh(), 0U);
  writer_.Publish();
  EXPECT_EQ(reader_.Refresh(), kEntries - RingWriter::kClosingSlots);
  ExpectRuns(0);
  reader_.Release(100);
  EXPECT_EQ(writer_.room(), 0U);
  ASSERT_TRUE(writer_.Refresh());
  ASSERT_EQ(writer_.room(), 100U);
  Append(100);
  writer_.Publish();
  ExpectRuns(100);
}

TEST_P(RingTest, RefusesImpossibleCursors) {
  Append(10);
  cursor_.released = 5;
  ASSERT_TRUE(writer_.Refresh());
  for (const uint64_t cursor : {0UL, 4UL, 11UL, (1UL << 32) + 6, 1UL << 63, ~0UL}) {
    cursor_.released = cursor;
    EXPECT_FALSE(writer_.Refresh()) << cursor;
    EXPECT_EQ(writer_.released(), 5U);
  }
}

TEST_P(RingTest, AnswersEachRequestOnce) {
  EXPECT_FALSE(writer_.WantsWakeUp());
  reader_.AskForWakeUp();
  EXPECT_TRUE(writer_.WantsWakeUp());
  EXPECT_FALSE(writer_.WantsWakeUp());
}

TEST_P(SpanTest, BurstsThatFollowOnShareOneSlot) {
  for (int i = 0; i < 100; ++i) Append(1 + i % 5);
  EXPECT_EQ(memory_.header.slots_written, 1U);
  Append(1, /*jump=*/true);
  writer_.Publish();
  EXPECT_EQ(memory_.header.slots_written, 2U);
  EXPECT_EQ(reader_.Refresh(), 301U);
  EXPECT_EQ(reader_.RunAt(0).size(), 300U);
}

TEST_P(SpanTest, ARunStopsAtTheHeadThoughTheNextSlotIsWritten) {
  Append(3);
  writer_.Publish();
  Append(2);
  Append(2, /*jump=*/true);
  reader_.Refresh();
  EXPECT_EQ(reader_.RunAt(0).size(), 3U);
}

TEST_P(SpanTest, WithoutSlotsTheRingIsFullButTheLastGapsAndTheEndFit) {
  while (writer_.room() > 0) {
    for (uint32_t i = 0; i < kGapReasons; ++i)
      writer_.AppendNotice(GapDescriptor(GapReason{i}, writer_.head()), 0);
    Append(2);
  }
  for (uint32_t i = 0; i < RingWriter::kClosingSlots; ++i)
    writer_.AppendNotice(GapDescriptor(GapReason::kQuota, writer_.head()), 0);
  writer_.Publish();
  EXPECT_LT(writer_.head(), 2 * kSlots);
  ExpectRuns(0);
  reader_.Release(writer_.head());
  ASSERT_TRUE(writer_.Refresh());
  EXPECT_EQ(writer_.room(), kEntries - RingWriter::kClosingSlots);
}

TEST_P(SpanTest, ALoneCopyServesOnlyItsOwnPosition) {
  DescriptorWords words;
  const auto is_lone = [&] {
    writer_.Publish();
    reader_.Refresh();
    return reader_.LoadLone(words);
  };
  Append(1);
  EXPECT_TRUE(is_lone() && DescriptorAt(0) == words);
  Append(1);
  EXPECT_FALSE(reader_.LoadLone(words));  // The next has taken its place.
  EXPECT_TRUE(is_lone() && DescriptorAt(1) == words);
  Append(2);
  EXPECT_FALSE(is_lone());
}

// The poller waits for the ring to empty now and then, so a lost wake-up is not masked by the next.
// The reader holds some, and looks at them again just before it lets them go.
TEST_P(RingTest, TwoThreadsLoseNoDescriptorPayloadOrWakeUp) {
  constexpr uint64_t kTotal = 600'000;
  std::vector<uint64_t> payloads(kEntries);
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
  const Fd poller_end(ends[0]), reader_end(ends[1]);

  const std::jthread poller([&](const std::stop_token& stop) {
    std::mt19937 random(1);
    while (writer_.head() < kTotal && !stop.stop_requested()) {
      const uint32_t longest = random() % 8 == 0 ? 200 : 1;
      for (uint32_t batches = 1 + random() % 16; batches > 0; --batches) {
        ASSERT_TRUE(writer_.Refresh());
        const uint32_t count =
            std::min<uint64_t>({1 + random() % longest, writer_.room(), kTotal - writer_.head()});
        for (uint64_t i = writer_.head(); i < writer_.head() + count; ++i)
          payloads[i % kEntries] = ~i;
        if (count == 1 && random() % 8 == 0) {
          writer_.AppendNotice(GapDescriptor(GapReason::kQuota, writer_.head()), 0);
        } else {
          Append(count, /*jump=*/random() % 4 == 0);
        }
        writer_.Publish();
      }
      RingWriter::FenceBeforeWakeUps();
      if (writer_.WantsWakeUp()) send(poller_end.get(), "", 1, 0);
      const uint64_t wanted = random() % 2 == 0 ? writer_.head() : 0;
      while (writer_.Refresh() && writer_.released() < wanted && !stop.stop_requested())
        std::this_thread::yield();
    }
  });

  std::mt19937 random(2);
  uint64_t released = 0;
  const auto release = [&](uint64_t end) {
    for (; released < end; ++released) {
      ASSERT_TRUE(Belongs(reader_[released], released));
      ASSERT_EQ(payloads[released % kEntries], ~released);
    }
    reader_.Release(released);
  };
  for (uint64_t tail = 0; tail < kTotal && !HasFailure();) {
    if (reader_.Refresh() == tail) release(tail);
    for (uint32_t spins = random() % 200; spins > 0 && reader_.Refresh() == tail;) --spins;
    if (reader_.head() == tail) {
      for (char byte; recv(reader_end.get(), &byte, 1, 0) > 0;) continue;
      reader_.AskForWakeUp();
      if (reader_.Refresh() == tail) {
        pollfd readable = {.fd = reader_end.get(), .events = POLLIN};
        ASSERT_EQ(poll(&readable, 1, 20'000), 1) << "lost wake-up";
      }
    }
    if (DescriptorWords words; reader_.head() > tail && reader_.LoadLone(words)) {
      ASSERT_TRUE(DescriptorAt(reader_.head() - 1) == words);
    }
    while (tail < reader_.head()) {
      for (const Descriptor& got : reader_.RunAt(tail)) ASSERT_TRUE(Belongs(got, tail++));
    }
    release(released + random() % (tail - released + 1));
  }
}

}  // namespace
}  // namespace nicd::shm
