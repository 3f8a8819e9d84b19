#include "shm/ring.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "shm/fd.h"

namespace nicd::shm {
namespace {

constexpr uint32_t kEntries = kMinRingEntries;

// Both ends use the same addresses, or TSan could not relate their accesses.
class RingTest : public testing::Test {
 protected:
  void Append(uint32_t count) {
    std::vector<Descriptor> batch(count);
    for (uint32_t i = 0; i < count; ++i) batch[i].offset = writer_.head() + i;
    writer_.Append(batch.data(), count);
  }

  struct {
    RingHeader header;
    Descriptor slots[kEntries];
  } memory_ = {};
  CursorPage cursor_ = {};
  RingWriter writer_{&memory_, &cursor_, kEntries, Clock::kDevice};
  RingReader reader_{&memory_, &cursor_};
};

TEST_F(RingTest, ShowsOnlyWhatIsPublishedAndKeepsTheClosingSlots) {
  Append(writer_.room());
  EXPECT_EQ(reader_.LoadHead(), 0U);
  writer_.Publish();
  EXPECT_EQ(reader_.LoadHead(), kEntries - RingWriter::kClosingSlots);
  reader_.Release(100);
  EXPECT_EQ(writer_.room(), 0U);
  ASSERT_TRUE(writer_.Refresh());
  ASSERT_EQ(writer_.room(), 100U);
  Append(100);
  for (uint64_t i = 100; i < writer_.head(); ++i) ASSERT_EQ(reader_[i].offset, i);
}

TEST_F(RingTest, RefusesImpossibleCursors) {
  Append(10);
  reader_.Release(5);
  ASSERT_TRUE(writer_.Refresh());
  for (const uint64_t cursor : {0UL, 4UL, 11UL, (1UL << 32) + 6, 1UL << 63, ~0UL}) {
    reader_.Release(cursor);
    EXPECT_FALSE(writer_.Refresh()) << cursor;
    EXPECT_EQ(writer_.released(), 5U);
  }
}

TEST_F(RingTest, AnswersEachRequestOnce) {
  EXPECT_FALSE(writer_.WantsWakeUp());
  reader_.AskForWakeUp();
  EXPECT_TRUE(writer_.WantsWakeUp());
  EXPECT_FALSE(writer_.WantsWakeUp());
}

// The poller waits for the ring to empty now and then, so a lost wake-up is not masked by the next.
TEST_F(RingTest, TwoThreadsLoseNoDescriptorPayloadOrWakeUp) {
  constexpr uint64_t kTotal = 300'000;
  std::vector<uint64_t> payloads(kEntries);
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
  const Fd poller_end(ends[0]), reader_end(ends[1]);

  const std::jthread poller([&](const std::stop_token& stop) {
    std::mt19937 random(1);
    while (writer_.head() < kTotal && !stop.stop_requested()) {
      for (uint32_t batches = 1 + random() % 8; batches > 0; --batches) {
        ASSERT_TRUE(writer_.Refresh());
        const uint32_t count =
            std::min<uint64_t>({1 + random() % 200, writer_.room(), kTotal - writer_.head()});
        for (uint64_t i = writer_.head(); i < writer_.head() + count; ++i)
          payloads[i % kEntries] = ~i;
        Append(count);
        writer_.Publish();
      }
      RingWriter::FenceBeforeWakeUps();
      if (writer_.WantsWakeUp()) send(poller_end.get(), "", 1, 0);
      const uint64_t wanted = random() % 2 == 0 ? writer_.head() : 0;
      while (writer_.Refresh() && writer_.released() < wanted && !stop.stop_requested())
        std::this_thread::yield();
    }
  });

  for (uint64_t tail = 0; tail < kTotal; reader_.Release(tail)) {
    if (reader_.LoadHead() == tail) {
      for (char byte; recv(reader_end.get(), &byte, 1, 0) > 0;) continue;
      reader_.AskForWakeUp();
      if (reader_.LoadHead() == tail) {
        pollfd readable = {.fd = reader_end.get(), .events = POLLIN};
        ASSERT_EQ(poll(&readable, 1, 20'000), 1) << "lost wake-up";
      }
    }
    for (const uint64_t head = reader_.LoadHead(); tail < head; ++tail) {
      ASSERT_EQ(reader_[tail].offset, tail);
      ASSERT_EQ(payloads[tail % kEntries], ~tail);
    }
  }
}

}  // namespace
}  // namespace nicd::shm
