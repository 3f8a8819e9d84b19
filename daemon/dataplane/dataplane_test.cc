#include <gtest/gtest.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <deque>
#include <random>
#include <thread>

#include "daemon/dataplane/poller_set.h"
#include "daemon/dataplane/subscription.h"
#include "shm/ring_reader.h"

namespace nicd {
namespace {

using shm::Descriptor;
using shm::GapReason;
using shm::Mapping;

constexpr uint32_t kSlotsPerBlock = 512;

// A driver whose packets are their own sequence numbers, eight bytes to a link.
class Source final : public Task {
 public:
  explicit Source(Queue& queue)
      : queue_(queue), block_(queue.TakeBlock()), table_(queue.pool().OpenTable(block_)) {}

  void Send(uint32_t packets, uint32_t links = 1) {
    while (packets > 0) {
      const std::span out =
          table_.subspan(slot_, std::min(kSlotsPerBlock - slot_, Burst::kMaxDescriptors));
      Burst burst = {.descriptors = out.data(), .block = block_};
      for (; packets > 0 && slot_ + links <= kSlotsPerBlock && burst.count + links <= out.size();
           --packets) {
        for (uint32_t link = 1; link <= links; ++link) {
          const uint64_t offset = queue_.pool().OffsetOf(block_) + 8 * uint64_t{slot_++};
          std::memcpy(queue_.pool().data() + offset, &sent_, 8);
          out[burst.count++] = {
              .offset = offset, .length = 8, .flags = uint16_t(link < links ? shm::kMore : 0)};
        }
        ++sent_;
        ++burst.packets;
      }
      if (burst.count > 0) queue_.Publish(burst);
      if (slot_ + links > kSlotsPerBlock) {
        queue_.pool().Drop(block_);
        ASSERT_GT(queue_.pool().free_blocks(), 0U);
        block_ = queue_.TakeBlock();
        table_ = queue_.pool().OpenTable(block_);
        slot_ = 0;
      }
    }
  }

  // From any thread.
  void Order(uint64_t packets) { eventfd_write(orders_.get(), packets); }

  bool Poll() override {
    eventfd_t packets = 0;
    if (eventfd_read(orders_.get(), &packets) != 0) return false;
    Send(packets);
    return true;
  }
  int wake_fd() const override { return orders_.get(); }
  Nanos Arm() override { return kNever; }
  uint64_t sent() const { return sent_; }

 private:
  Queue& queue_;
  BlockId block_;
  std::span<Descriptor> table_;
  uint32_t slot_ = 0;
  uint64_t sent_ = 0;
  shm::Fd orders_{eventfd(0, EFD_NONBLOCK)};
};

uint16_t VersionUnderTest() { return testing::WithParamInterface<uint16_t>::GetParam(); }

// Checks that every sequence number is either delivered or inside a gap, and that a packet's bytes
// are still its own when it is released.
class Client {
 public:
  Client(Queue& queue, uint32_t quota, uint32_t entries, uint64_t first = 0,
         uint16_t version = VersionUnderTest())
      : expected_(first) {
    std::array<int, 2> pair = {};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair.data()), 0);
    daemon_end_.Reset(pair[0]);
    socket_.Reset(pair[1]);
    lane_ = *Subscription::Create(queue, quota, entries, version);
    EXPECT_TRUE(lane_->Offer(pair[0], 0));
    shm::Lane lane;
    std::array<shm::Fd, shm::kMaxMessageFds> fds;
    EXPECT_GT(shm::ReceiveMessage(pair[1], &lane, sizeof lane, fds), 0);
    ring_memory_ = Mapping::Of(fds[0].get(), lane.ring_bytes, Mapping::Access::kRead);
    cursor_memory_ = Mapping::Of(fds[1].get(), lane.cursor_bytes, Mapping::Access::kReadWrite);
    pool_ = Mapping::Of(fds[2].get(), lane.regions[0].bytes, Mapping::Access::kRead);
    if (fds[3])
      tables_ = Mapping::Of(fds[3].get(), lane.table_bytes, Mapping::Access::kRead,
                            Mapping::Pages::kOnDemand, lane.table_offset);
    ring = shm::RingReader(ring_memory_.data(), cursor_memory_.data(), tables_.data());
    EXPECT_TRUE(shm::SealRegion(fds[1].get()));
    EXPECT_TRUE(lane_->memory()->Adopt().ok());
    lane_->Start(pair[0]);
  }

  void Read() {
    for (const uint64_t head = ring.Refresh(); next_ < head; ++next_) {
      const Descriptor& d = ring.RunAt(next_).front();
      EXPECT_TRUE(next_ + 1 < head || (d.flags & shm::kMore) == 0);
      numbers_.push_back(expected_);
      if ((d.flags & shm::kEnd) != 0) {
        end = static_cast<shm::EndReason>(d.rule);
      } else if ((d.flags & shm::kGap) != 0) {
        lost.at(d.rule) += d.offset;
        expected_ += d.offset;
        ++gaps;
      } else if ((d.flags & shm::kMore) == 0) {
        ++expected_;
        ++delivered;
      }
    }
  }

  void Release(size_t most = SIZE_MAX) {
    for (; most > 0 && !numbers_.empty(); --most, numbers_.pop_front()) {
      const Descriptor& d = ring[next_ - numbers_.size()];
      if (d.length == 0) continue;
      uint64_t number = 0;
      std::memcpy(&number, pool_.data() + d.offset, 8);
      ASSERT_EQ(number, numbers_.front());
    }
    ring.Release(next_ - numbers_.size());
  }

  void Drain() {
    Read();
    Release();
  }

  int TakeWakeUps(int timeout_ms = 0) {
    pollfd readable = {.fd = socket_.get(), .events = POLLIN};
    poll(&readable, 1, timeout_ms);
    int count = 0;
    for (char byte = 0; recv(socket_.get(), &byte, 1, MSG_DONTWAIT) == 1;) ++count;
    return count;
  }

  uint64_t accounted() const { return expected_; }
  bool HasNews() { return ring.Refresh() != next_; }
  uint64_t Lost(GapReason reason) const { return lost[static_cast<size_t>(reason)]; }
  Subscription& lane() { return *lane_; }

  shm::RingReader ring;
  uint64_t delivered = 0;
  uint64_t gaps = 0;
  std::array<uint64_t, shm::kGapReasons> lost = {};
  std::optional<shm::EndReason> end;

 private:
  Mapping pool_;
  Mapping tables_;
  uint64_t expected_;
  uint64_t next_ = 0;
  std::deque<uint64_t> numbers_;  // Of the descriptors read and not released.
  shm::Fd socket_;
  shm::Fd daemon_end_;
  Mapping ring_memory_;
  Mapping cursor_memory_;
  std::unique_ptr<Subscription> lane_;
};

// By the protocol of its readers.
class DataPlane : public testing::TestWithParam<uint16_t> {
 protected:
  static constexpr uint32_t kBlocks = 33;

  void Idle(Nanos time = 50 * kMillisecond) { poller_->Step(now_ += time); }

  Nanos now_ = kSecond;
  std::unique_ptr<Poller> poller_ = *Poller::Create(0, std::nullopt);
  Queue queue_{*poller_,
               *Pool::Create({uint64_t{kBlocks} * 4096, 4096, kSlotsPerBlock}, {}),
               {1, shm::Clock::kNone}};
  Source source_{queue_};
};
INSTANTIATE_TEST_SUITE_P(Protocol, DataPlane, testing::Values(1, 2));

TEST_P(DataPlane, AStoppedReaderLosesOnlyItsOwnPacketsAndHearsOfTheLastWithNoMoreTraffic) {
  Client fast(queue_, 2, 0);
  Client short_ring(queue_, 8, 1024);
  Client small_quota(queue_, 2, 0);
  for (int i = 0; i < 100; ++i) {
    source_.Send(100);
    fast.Drain();
  }
  EXPECT_EQ(fast.delivered, 10000U);

  Idle();
  short_ring.Drain();
  EXPECT_EQ(short_ring.gaps, 0U);  // There was no slot for one.
  Idle();
  short_ring.Drain();
  EXPECT_EQ(short_ring.delivered, 1024 - shm::RingWriter::kClosingSlots);
  EXPECT_EQ(short_ring.Lost(GapReason::kRingFull), 10000 - short_ring.delivered);

  small_quota.Drain();
  EXPECT_EQ(small_quota.delivered, 2 * kSlotsPerBlock);
  EXPECT_EQ(small_quota.Lost(GapReason::kQuota), 10000 - small_quota.delivered);
}

TEST_P(DataPlane, AReaderOverItsQuotaIsNotFloodedWithGaps) {
  Client client(queue_, 2, 0);
  source_.Send(2 * kSlotsPerBlock);
  for (int i = 0; i < 1000; ++i) {
    source_.Send(1);
    Idle(kMicrosecond);
  }
  Idle();
  client.Read();
  EXPECT_EQ(client.gaps, 2U);
  EXPECT_EQ(client.Lost(GapReason::kQuota), 1000U);
}

// Each error costs protocol 2 two slots, of which it has fewer than positions.
TEST_P(DataPlane, AStoppedReaderAmidManyErrorsIsToldOfEveryPacket) {
  Client client(queue_, 32, 0);
  for (int i = 0; i < 10000; ++i) {
    source_.Send(1);
    queue_.ReportLoss(GapReason::kReceiveError, 1);
  }
  client.lane().Stop(shm::EndReason::kFlowRemoved);
  client.Read();
  EXPECT_GT(client.delivered, 1000U);
  EXPECT_EQ(client.Lost(GapReason::kReceiveError), 10000U);
  EXPECT_EQ(client.Lost(GapReason::kRingFull), 10000 - client.delivered);
  EXPECT_EQ(client.end, shm::EndReason::kFlowRemoved);
}

TEST_P(DataPlane, GapsForAReaderThatStoppedLongAgoLeaveRoomForPackets) {
  Client client(queue_, 16, 0);
  source_.Send(16 * kSlotsPerBlock);
  for (int i = 0; i < 5000; ++i) {
    source_.Send(1);
    Idle();
  }
  client.Read();
  client.Release(2 * kSlotsPerBlock);
  for (int i = 0; i < 10; ++i) source_.Send(1);
  client.Drain();
  EXPECT_EQ(client.Lost(GapReason::kQuota), 5000U);
  EXPECT_EQ(client.delivered, 16 * kSlotsPerBlock + 10);
}

TEST_P(DataPlane, AStoppedReaderKeepsItsWholeQuotaOfLonePackets) {
  Client client(queue_, 32, 0);
  for (uint32_t i = 0; i < 32 * kSlotsPerBlock; ++i) source_.Send(1);
  client.Drain();
  EXPECT_EQ(client.delivered, 32 * kSlotsPerBlock);
}

TEST_P(DataPlane, AReaderThatKeepsUpTouchesOnlyTwoTables) {
  Client client(queue_, 8, 0);
  for (int i = 0; i < 200; ++i) {
    source_.Send(64);
    client.Drain();
  }
  const auto used = [](const Descriptor& descriptor) { return descriptor.length != 0; };
  EXPECT_EQ(std::count_if(queue_.pool().tables(), queue_.pool().tables() + kBlocks * kSlotsPerBlock,
                          used),
            2 * kSlotsPerBlock);
}

TEST_P(DataPlane, TheLastGapAndTheEndFitAFullRing) {
  Client client(queue_, 8, 1024);
  source_.Send(3000);
  queue_.ReportLoss(GapReason::kLinkDown);
  client.lane().Stop(shm::EndReason::kFlowRemoved);
  client.Read();
  EXPECT_EQ(client.accounted(), 3000U);
  EXPECT_EQ(client.gaps, 2U);
  EXPECT_EQ(client.end, shm::EndReason::kFlowRemoved);
}

TEST_P(DataPlane, AnImpossibleCursorDetachesOnlyItsWriter) {
  Client honest(queue_, 4, 0);
  Client ahead(queue_, 4, 0);
  Client backwards(queue_, 4, 0);
  source_.Send(600);
  backwards.Drain();
  Idle();
  ahead.ring.Release(1201);
  backwards.ring.Release(599);
  source_.Send(600);
  for (Client* cheat : {&ahead, &backwards}) {
    cheat->Read();
    EXPECT_EQ(cheat->end, shm::EndReason::kBadCursor);
    EXPECT_TRUE(cheat->lane().Cheated());
    EXPECT_EQ(cheat->ring.WasAbandoned(), GetParam() != 1);
  }
  honest.Drain();
  EXPECT_EQ(honest.delivered, 1200U);
  EXPECT_EQ(queue_.Audit().free_blocks, kBlocks - 1);
}

TEST_P(DataPlane, EachRequestGetsOneWakeUpAndATooEarlyOneIsDeferred) {
  Client client(queue_, 4, 0);
  source_.Send(1);
  Idle();
  EXPECT_EQ(client.TakeWakeUps(), 0);

  client.ring.AskForWakeUp();
  for (int i = 0; i < 3; ++i) {
    source_.Send(1);
    Idle();
  }
  EXPECT_EQ(client.TakeWakeUps(), 1);

  for (int i = 0; i < 2; ++i) {
    client.ring.AskForWakeUp();
    source_.Send(1);
    Idle(kMicrosecond);
  }
  EXPECT_EQ(client.TakeWakeUps(), 1);
  Idle();
  EXPECT_EQ(client.TakeWakeUps(), 1);
}

TEST_P(DataPlane, RandomReadersAccountForEveryPacketAndNeverSeeOneOverwritten) {
  std::mt19937 random(1);
  std::array<std::unique_ptr<Client>, 6> clients;
  std::array<uint64_t, shm::kGapReasons> lost = {};
  const auto finish = [&](std::unique_ptr<Client>& client) {
    for (int i = 0; i < 3; ++i) {
      client->Drain();
      Idle();
    }
    EXPECT_EQ(client->accounted(), source_.sent());
    const ReaderCounters counters = client->lane().reader()->counters();
    EXPECT_EQ(counters.delivered, client->delivered);
    for (size_t reason = 0; reason < counters.dropped.size(); ++reason) {
      EXPECT_EQ(counters.dropped[reason], client->lost[reason]);
      lost[reason] += client->lost[reason];
    }
    client.reset();
  };
  for (int step = 0; step < 60000 && !HasFailure(); ++step) {
    auto& client = clients[random() % clients.size()];
    const uint32_t dice = random() % 1000;
    if (!client) {
      const uint32_t quota = std::min<uint32_t>(queue_.unreserved_blocks(), 2 + random() % 12);
      if (quota >= 2)
        client = std::make_unique<Client>(queue_, quota, random() % 2 * 1024, source_.sent(),
                                          random() % 3 == 0 ? 3 - GetParam() : GetParam());
    } else if (dice < 200) {
      source_.Send(1 + random() % 200, 1 + random() % 5);
    } else if (dice < 500) {
      client->Read();
    } else if (dice < 800) {
      client->Release(random() % 3000);
    } else if (dice < 990) {
      Idle(static_cast<Nanos>(random() % 5000) * kMicrosecond);
    } else if (dice < 995) {
      finish(client);
    } else {
      client.reset();  // Killed, holding packets.
    }
  }
  for (auto& client : clients) {
    if (client) finish(client);
  }
  EXPECT_GT(lost[static_cast<size_t>(GapReason::kRingFull)], 0U);
  EXPECT_GT(lost[static_cast<size_t>(GapReason::kQuota)], 0U);
  EXPECT_EQ(queue_.Audit().free_blocks, kBlocks - 1);
  EXPECT_EQ(queue_.unreserved_blocks(), kBlocks - 1);
}

TEST_P(DataPlane, ASleepingPollerAndASleepingReaderMissNothingWhileOthersComeAndGo) {
  ASSERT_TRUE(poller_->Start().ok());
  ASSERT_TRUE(poller_->Add(source_).ok());
  Client client(queue_, 4, 0);
  constexpr uint64_t kRounds = 1000;
  std::thread reader([&] {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      source_.Order(3);
      for (client.Drain(); client.accounted() < 3 * round; client.Drain()) {
        client.ring.AskForWakeUp();
        ASSERT_TRUE(client.HasNews() || client.TakeWakeUps(20000) > 0);
      }
    }
  });
  for (int i = 0; i < 100; ++i) const Client visitor(queue_, 2, 0);
  reader.join();
  poller_->Remove(source_);
  EXPECT_EQ(client.delivered, 3 * kRounds);
}

TEST_P(DataPlane, ALoopOfTurnsWakesAReaderAtItsFirstIdlePassOrElseInTime) {
  ASSERT_TRUE(poller_->Add(source_).ok());
  Client idle(queue_, 4, 0);
  Client busy(queue_, 4, 0);
  busy.ring.AskForWakeUp();
  for (int i = 0; i < 32; ++i) {
    source_.Order(1);
    poller_->Turn();
  }
  EXPECT_EQ(busy.TakeWakeUps(), 1);

  idle.ring.AskForWakeUp();
  source_.Order(1);
  poller_->Turn();
  poller_->Turn();
  EXPECT_EQ(idle.TakeWakeUps(), 1);
  poller_->Remove(source_);
}

struct CountingTask final : Task {
  bool Poll() override {
    ++polls;
    return work > 0 && work-- > 0;
  }
  Nanos Arm() override { return kNever; }
  uint64_t polls = 0;
  uint64_t work = 0;
};

TEST_P(DataPlane, IdleTasksTakeTurnsBesideABusyOneAndAreNotStarved) {
  std::vector<CountingTask> tasks(1001);
  for (CountingTask& task : tasks) ASSERT_TRUE(poller_->Add(task).ok());
  tasks[500].work = UINT64_MAX;
  Idle();
  Idle();
  for (CountingTask& task : tasks) task.polls = 0;
  tasks[7].work = 1;
  for (int pass = 0; pass < 1001; ++pass) Idle(1);
  EXPECT_EQ(tasks[7].work, 0U);
  EXPECT_GE(tasks[500].polls, 1001U);
  EXPECT_GE(tasks[900].polls, 1U);
  EXPECT_LE(tasks[900].polls, 3U);
  for (CountingTask& task : tasks) poller_->Remove(task);
  EXPECT_FALSE(poller_->Step(now_));
}

TEST(PollerSet, PlacesQueuesOnTheCardsNodeFromTheLeastLoaded) {
  const std::vector<uint32_t> cores = *ParseCores("0-1,8,9");
  const PollerSet set =
      *PollerSet::Create(cores, [](uint32_t core) { return std::optional(core / 8); });
  const auto place = [&](uint32_t queues, std::optional<uint32_t> node) {
    std::vector<uint32_t> ids;
    for (const Poller* poller : set.Place(queues, node)) ids.push_back(poller->id());
    return ids;
  };
  set.all()[2]->CountQueues(+1);
  EXPECT_EQ(place(3, 1), (std::vector<uint32_t>{3, 2, 3}));
  EXPECT_EQ(place(4, 5), (std::vector<uint32_t>{0, 1, 3, 2}));
  for (const char* bad : {"", "1,1", "3-2", "1-2-3", "x", "-1", "99999"})
    EXPECT_FALSE(ParseCores(bad).ok()) << bad;
}

}  // namespace
}  // namespace nicd
