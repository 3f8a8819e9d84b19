#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <deque>
#include <nicd/nicd.hpp>
#include <random>
#include <set>

#include "client/lib/convert.h"
#include "client/tests/fixture.h"

namespace nicd::test {
namespace {

using shm::EndDescriptor;
using shm::EndReason;
using shm::GapDescriptor;
using shm::GapReason;
using shm::kMore;

// By the protocol's version.
class ReceiveTest : public ReaderTest, public testing::WithParamInterface<uint16_t> {
 protected:
  void Attach(Script script = {}) {
    script.version = GetParam();
    ReaderTest::Attach(script);
  }
};
INSTANTIATE_TEST_SUITE_P(Protocol, ReceiveTest, testing::Values(1, 2));

TEST_P(ReceiveTest, EntriesCarryEveryFieldPastTheWrap) {
  Attach();
  const uint8_t* base = Region(0).base;
  for (uint32_t sent = 0; sent < 3 * kRingEntries; sent += 37) {
    std::vector<shm::Descriptor> batch;
    for (uint32_t i = sent; i < sent + 37; ++i)
      batch.push_back({i, i + 1, i + 2, i + 3, i + 4, shm::kUdp});
    peer_->Send(batch);
    const auto entries = Receive();
    ASSERT_EQ(entries.size(), 37U);
    for (uint32_t i = sent; const nicd_entry& e : entries) {
      ASSERT_EQ(std::tuple(e.data, e.nanoseconds, e.length, e.hash, e.rule, e.flags, e.reason),
                std::tuple(base + i, i + 1, i + 2, i + 3, i + 4, NICD_UDP, 0U));
      ++i;
    }
    ASSERT_EQ(peer_->Released(), sent);
    nicd_release_all(reader_);
    ASSERT_EQ(peer_->Released(), sent + 37);
    ASSERT_EQ(Totals().delivered, sent + 37);
  }
}

// The other tests use it only on a processor without AVX2.
TEST(PlainConverter, AddsTheLanesPartToEachDescriptor) {
  const shm::Descriptor run[] = {{1, 2, 3, 4, 5, shm::kUdp}, {6, 7, 8, 9, 10, kMore, 1}};
  nicd_entry out[2];
  const uint64_t seen =
      lib::PlainConverter::Convert(run, {.base = 100, .id = 40, .last_word = 3}, out);
  EXPECT_EQ(seen >> 32, uint32_t{shm::kUdp | kMore} | 1U << 16);
  const nicd_entry& e = out[1];
  EXPECT_EQ(std::tuple(uintptr_t(e.data), e.nanoseconds, e.length, e.hash, e.rule, e.flags,
                       e.region, e.id, e.queue, e.reason),
            std::tuple(106U, 7U, 8U, 9U, 10U, NICD_MORE, 1, 41U, 3, 0U));
}

TEST_P(ReceiveTest, NeverSplitsAChain) {
  Attach();
  peer_->Send({Link(0), Link(1, kMore), Link(2, kMore), Link(3)});
  EXPECT_EQ(Receive(3).size(), 1U);
  nicd_entry two[2];
  EXPECT_EQ(nicd_receive(reader_, two, 2), NICD_E_SHORT_ARRAY);
  EXPECT_EQ(Receive(3).size(), 3U);
  EXPECT_EQ(Totals().delivered, 2U);
}

// Batches of every size, into arrays of every size and alignment, while much is held.
TEST_P(ReceiveTest, ChainsGapsAndLonePacketsComeWholeAndKeepTheirOffsetsWhileHeld) {
  Attach();
  const uint8_t* base = Region(0).base;
  std::mt19937 random(1);
  std::deque<shm::Descriptor> expected;
  std::deque<nicd_entry> held;
  std::vector<uint64_t> storage(6 * 200 + 4);
  for (uint32_t step = 0, number = 0; step < 30'000; ++step) {
    std::vector<shm::Descriptor> batch;
    for (uint32_t packets = random() % 2 == 0 ? 1 : random() % 40; packets > 0; --packets) {
      if (random() % 50 == 0) batch.push_back(GapDescriptor(GapReason::kQuota, ++number));
      for (uint32_t links = random() % 20 == 0 ? 3 : 1; links > 0; --links, ++number)
        batch.push_back(
            {number, ~number, number + 1, number + 2, 7, uint16_t(links > 1 ? kMore : 0)});
    }
    peer_->Released();
    if (batch.size() + 32 < peer_->lanes[0].writer.room()) {
      peer_->Send(batch);
      expected.insert(expected.end(), batch.begin(), batch.end());
    }
    auto* const out = reinterpret_cast<nicd_entry*>(&storage[random() % 4]);
    const int count = nicd_receive(reader_, out, 3 + random() % 197);
    ASSERT_TRUE(count > 0 ? (out[count - 1].flags & NICD_MORE) == 0 : expected.empty());
    for (const nicd_entry& got : std::span(out, count)) {
      const shm::Descriptor want = expected.front();
      expected.pop_front();
      ASSERT_EQ(got.flags, want.flags);
      if (got.flags == NICD_GAP) {
        ASSERT_EQ(nicd_gap_lost(&got), want.offset);
        continue;
      }
      ASSERT_EQ(std::tuple(got.data, got.nanoseconds, got.length, got.hash, got.rule, got.reason),
                std::tuple(base + want.offset, want.nanoseconds, want.length, want.hash, 7U, 0U));
      held.push_back(got);
    }
    for (size_t keep = random() % 8 == 0 ? random() % 500 : 500; held.size() > keep;
         held.pop_front()) {
      for (const nicd_entry& entry : {held[random() % held.size()], held.front()}) {
        uint64_t offset = 0;
        ASSERT_EQ(nicd_entry_offset(reader_, &entry, &offset), NICD_OK);
        ASSERT_EQ(base + offset, entry.data);
      }
      ASSERT_EQ(nicd_release(reader_, &held.front(), 1), NICD_OK);
    }
  }
  EXPECT_GT(Totals().delivered, 100 * kRingEntries);
}

TEST_P(ReceiveTest, BusyQueuesStarveNeitherEachOtherNorAChain) {
  Attach({.queues = 3});
  peer_->Send(std::vector(100, Link(0)), 0);
  peer_->Send({Link(0, kMore), Link(0, kMore), Link(0, kMore), Link(0)}, 1);
  peer_->Send(std::vector(100, Link(0)), 2);
  for (const int queue : {0, 1, 2, 0, 2, 0}) EXPECT_EQ(Receive(4).at(3).queue, queue);
}

TEST_P(ReceiveTest, GapsAreCountedAndNeedNoRelease) {
  Attach();
  peer_->Send(
      {GapDescriptor(GapReason::kQuota, 5), Link(0), GapDescriptor(GapReason::kLinkDown, 0)});
  const auto entries = Receive();
  ASSERT_EQ(entries.size(), 3U);
  EXPECT_EQ(std::tuple(entries[0].data, entries[0].length, entries[0].reason),
            std::tuple(nullptr, 0U, NICD_GAP_QUOTA));
  EXPECT_EQ(nicd_gap_lost(&entries[0]), 5U);
  EXPECT_EQ(peer_->Released(), 1U);
  EXPECT_EQ(nicd_release(reader_, &entries[1], 1), NICD_OK);
  EXPECT_EQ(peer_->Released(), 3U);
  EXPECT_EQ(nicd_release(reader_, &entries[2], 1), NICD_OK);
  const nicd_totals totals = Totals();
  EXPECT_EQ(std::tuple(totals.delivered, totals.lost, totals.lost_by_reason[NICD_GAP_QUOTA],
                       totals.gaps_by_reason[NICD_GAP_LINK_DOWN]),
            std::tuple(1U, 5U, 5U, 1U));
}

TEST_P(ReceiveTest, EndWaitsForEveryQueueAndSticks) {
  Attach({.queues = 2});
  peer_->Send({Link(0), EndDescriptor(EndReason::kInputDamaged)}, 0);
  EXPECT_EQ(Receive().size(), 1U);
  EXPECT_TRUE(Receive().empty());
  EXPECT_EQ(nicd_arm(reader_), 0);
  peer_->Send({EndDescriptor(EndReason::kEndOfInput)}, 1);
  for (int i = 0; i < 3; ++i) {
    const nicd_entry end = Receive().at(0);
    EXPECT_EQ(std::tuple(end.flags, end.reason), std::tuple(NICD_END, NICD_END_INPUT_DAMAGED));
    EXPECT_EQ(nicd_arm(reader_), 1);
  }
}

TEST_P(ReceiveTest, ADetachedReaderIsGivenNoDescriptorThatMayHaveBeenReused) {
  Attach();
  peer_->Send({Link(0), Link(1), EndDescriptor(EndReason::kBadCursor)});
  peer_->lanes[0].writer.Abandon();
  std::ranges::fill_n(peer_->lanes[0].tables.data(), 64, 0xff);
  if (GetParam() == 1) {
    EXPECT_EQ(Receive().size(), 2U);  // Its copies are its own.
  }
  const nicd_entry end = Receive().at(0);
  EXPECT_EQ(std::tuple(end.flags, end.reason), std::tuple(NICD_END, NICD_END_BAD_CURSOR));
}

TEST_P(ReceiveTest, BadReleaseIsReportedAndChangesNothing) {
  Attach();
  peer_->Send({Link(0), Link(1), Link(2)});
  const auto entries = Receive();
  const nicd_entry twice[] = {entries[0], entries[1], entries[1]};
  EXPECT_EQ(nicd_release(reader_, twice, 3), NICD_E_NOT_HELD);
  EXPECT_EQ(nicd_release(reader_, &entries[1], 1), NICD_OK);
  EXPECT_EQ(nicd_release(reader_, &entries[1], 1), NICD_E_NOT_HELD);
  EXPECT_EQ(peer_->Released(), 0U);

  nicd::Reader other("feed", {.run_dir = daemon_.run_dir()});
  const auto other_peer = daemon_.TakePeer();
  other_peer->Send({Link(0)});
  EXPECT_EQ(nicd_release(reader_, other.Receive().entries().data(), 1), NICD_E_NOT_HELD);
  EXPECT_EQ(nicd_release(reader_, &entries[0], 1), NICD_OK);
  EXPECT_EQ(peer_->Released(), 2U);
}

TEST_P(ReceiveTest, CursorStopsAtTheOldestHeldPacket) {
  Attach();
  std::mt19937 random(1);
  std::vector<nicd_entry> held;
  std::set<uint64_t> positions;
  uint64_t head = 0;
  for (int step = 0; step < 100'000; ++step) {
    if (random() % 5000 == 0) {
      nicd_release_all(reader_);
      held.clear();
      positions.clear();
    } else if (random() % 3 != 0 && peer_->lanes[0].writer.room() > 0) {
      const bool gap = random() % 10 == 0;
      peer_->Send(
          {gap ? GapDescriptor(GapReason::kRingFull, 1) : shm::Descriptor{.nanoseconds = head}});
      const nicd_entry entry = Next();
      if (!gap) {
        held.push_back(entry);
        positions.insert(head);
      }
      ++head;
    } else if (!held.empty()) {
      std::swap(held[random() % held.size()], held.back());
      ASSERT_EQ(nicd_release(reader_, &held.back(), 1), NICD_OK);
      ASSERT_EQ(nicd_release(reader_, &held.back(), 1), NICD_E_NOT_HELD);
      positions.erase(held.back().nanoseconds);
      held.pop_back();
    }
    ASSERT_EQ(peer_->Released(), positions.empty() ? head : *positions.begin());
  }
  EXPECT_GT(head, 10 * kRingEntries);
}

TEST_P(ReceiveTest, DeviceRegionsGiveOffsetsOrTheCallersAddresses) {
  Attach({.dma_buf = true});
  EXPECT_EQ(Region(1).memory, NICD_MEMORY_DEVICE);
  EXPECT_EQ(nicd_set_region_base(reader_, 0, nullptr), NICD_E_ARGUMENT);
  EXPECT_EQ(nicd_set_region_base(reader_, 2, nullptr), NICD_E_ARGUMENT);
  for (const uintptr_t base : {0, 0x10000}) {
    ASSERT_EQ(nicd_set_region_base(reader_, 1, reinterpret_cast<void*>(base)), NICD_OK);
    peer_->Send({Link(0, kMore), {.offset = 4096, .length = 9, .region = 1}});
    const auto entries = Receive();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(entries.at(1).data), base + 4096);
    uint64_t offset = 0;
    EXPECT_EQ(nicd_entry_offset(reader_, &entries[1], &offset), NICD_OK);
    EXPECT_EQ(offset, 4096U);
    char bytes[10];
    EXPECT_EQ(nicd_packet_copy(entries.data(), 0, bytes, 10), NICD_E_DEVICE_MEMORY);
  }
}

TEST_P(ReceiveTest, ArmedDescriptorShowsEarlierAndLaterPackets) {
  Attach();
  peer_->Send({Link(0)});
  EXPECT_EQ(nicd_arm(reader_), 1);
  EXPECT_TRUE(Readable(nicd_fd(reader_), kPatienceMs));
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(Receive().size(), 1U);
    EXPECT_EQ(nicd_arm(reader_), 0);
    EXPECT_FALSE(Readable(nicd_fd(reader_), 0));
    peer_->Send({Link(0)});
    EXPECT_TRUE(Readable(nicd_fd(reader_), 0));
  }
}

TEST_P(ReceiveTest, SleeperIsWokenForEachLonePacket) {
  Attach();
  std::jthread poller([&](const std::stop_token& stop) {
    for (uint64_t sent = 0; sent < 500 && !stop.stop_requested(); std::this_thread::yield()) {
      if (peer_->Released() == sent) peer_->Send({Link(sent++)});
    }
  });
  for (int i = 0; i < 500; ++i) {
    nicd_entry entry;
    ASSERT_EQ(nicd_receive_wait(reader_, &entry, 1, NICD_FOREVER), 1);
    nicd_release_all(reader_);
  }
}

TEST_P(ReceiveTest, WaitsEndOnTimeOutOrSignal) {
  Attach();
  nicd_entry entry;
  EXPECT_EQ(nicd_receive_spin(reader_, &entry, 1, 1'000'000), 0);
  EXPECT_EQ(nicd_receive_wait(reader_, &entry, 1, 1'000'000), 0);
  signal(SIGUSR1, [](int) {});
  const std::jthread signaller([reader = pthread_self()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); usleep(1000)) pthread_kill(reader, SIGUSR1);
  });
  EXPECT_EQ(nicd_receive_wait(reader_, &entry, 1, INT64_MAX), NICD_E_INTERRUPTED);
}

TEST_P(ReceiveTest, CppLayerHidesLinksAndThrows) {
  static_assert(std::ranges::forward_range<nicd::Batch>);
  EXPECT_THROW(nicd::Reader("feed", {.run_dir = daemon_.run_dir()}), nicd::Error);
  daemon_.Start({.version = GetParam()});
  nicd::Reader reader("feed", {.run_dir = daemon_.run_dir()});
  peer_ = daemon_.TakePeer();
  std::ranges::copy(std::string("abc"), peer_->lanes[0].pool.data());
  peer_->Send({Link(2, kMore), Link(0), GapDescriptor(GapReason::kQuota, 4), Link(1),
               EndDescriptor(EndReason::kEndOfInput)});
  std::string seen;
  std::vector<uint8_t> scratch;
  while (!reader.ended()) {
    for (const nicd::Packet packet : reader.Spin()) {
      const auto bytes = packet.bytes(scratch);
      seen += std::string(bytes.begin(), bytes.end()) + packet.reason_name() + "|";
      reader.Release(packet);
    }
  }
  EXPECT_EQ(seen, "ca|quota|b|end of input|");
  EXPECT_EQ(peer_->Released(), 5U);
}

}  // namespace
}  // namespace nicd::test
