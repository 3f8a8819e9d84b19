#include <random>
#include <thread>

#include "daemon/dataplane/tests/rig.h"

namespace nicd {
namespace {

INSTANTIATE_TEST_SUITE_P(Protocol, DataPlane, testing::Values(1, 2));

TEST_P(DataPlane, AStoppedReaderLosesOnlyItsOwnPacketsAndHearsOfTheLastWithNoMoreTraffic) {
  Client fast(queue_, 2, 0);
  Client short_ring(queue_, 8, 1024);
  Client small_quota(queue_, 2, 0);
  for (int i = 0; i < 1000; ++i) {
    source_.Send(100);
    fast.Drain();
  }
  EXPECT_EQ(fast.delivered, 100'000U);

  CatchUp(short_ring);
  EXPECT_GT(short_ring.Lost(GapReason::kRingFull), 0U);
  EXPECT_EQ(short_ring.Lost(GapReason::kRingFull), 100'000 - short_ring.delivered);
  CatchUp(small_quota);
  EXPECT_GT(small_quota.Lost(GapReason::kQuota), 0U);
  EXPECT_EQ(small_quota.Lost(GapReason::kQuota), 100'000 - small_quota.delivered);
}

TEST_P(DataPlane, AReaderOverItsQuotaIsNotFloodedWithGaps) {
  Client client(queue_, 2, 0);
  source_.Send((kBlocks - 1) * kSlotsPerBlock);
  for (int i = 0; i < 20; ++i) {
    source_.Send(kSlotsPerBlock);
    Idle(kMicrosecond);
  }
  Idle();
  client.Read();
  EXPECT_EQ(client.gaps, 2U);
  EXPECT_EQ(client.Lost(GapReason::kQuota), 20 * kSlotsPerBlock);
}

// Each error costs protocol 2 two slots, of which it has fewer than positions.
TEST_P(DataPlane, AStoppedReaderAmidManyErrorsIsToldOfEveryPacket) {
  Client client(queue_, 32, 0);
  for (int i = 0; i < 10000; ++i) {
    source_.Send(1);
    source_.Lose(GapReason::kReceiveError, 1);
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
    source_.Lose(GapReason::kReceiveError, 1);
    Idle();
  }
  client.Read();
  client.Release(2 * kSlotsPerBlock);
  for (int i = 0; i < 10; ++i) source_.Send(1);
  client.Drain();
  EXPECT_EQ(client.Lost(GapReason::kReceiveError), 5000U);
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
    EXPECT_TRUE(cheat->lane().HasBadCursor());
    EXPECT_EQ(cheat->ring.WasAbandoned(), GetParam() != 1);
  }
  honest.Drain();
  EXPECT_EQ(honest.delivered, 1200U);
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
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
    CatchUp(*client);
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
      source_.Send(1 + random() % (dice < 5 ? 8000 : 200), 1 + random() % 5);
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
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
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
