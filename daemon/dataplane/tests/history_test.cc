// Readers that are behind, away, or held back by a doubt.
#include <random>
#include <set>

#include "daemon/dataplane/tests/rig.h"

namespace nicd {
namespace {

using enum shm::GapReason;
using Log = std::vector<std::tuple<GapReason, uint64_t, uint64_t>>;

class Behind : public DataPlane {
 protected:
  static constexpr uint64_t kPool = (kBlocks - 1) * kSlotsPerBlock;  // Less the driver's block.

  size_t BlocksFilledBy(uint32_t blocks, Client& fast) {
    std::set<uint64_t> used;
    for (uint32_t i = 0; i < blocks; ++i) {
      source_.Send(kSlotsPerBlock);
      fast.Read();
      used.insert(fast.ring[fast.ring.head() - 1].offset);
      fast.Release();
    }
    return used.size();
  }
};
INSTANTIATE_TEST_SUITE_P(Protocol, Behind, testing::Values(1, 2));

TEST_P(Behind, ALonePausedReaderRidesOutTheWholePoolAndThenTheHistoryIsFree) {
  Client client(queue_, 2, 0);
  source_.Send(kPool / 2 / 3, /*links=*/3);
  source_.Lose(kNoBuffer, 7);
  const uint64_t sent = source_.sent();
  source_.Send(kPool / 2 - kSlotsPerBlock);
  EXPECT_EQ(queue_.unreserved_blocks(), kBlocks - 3);
  EXPECT_EQ(queue_.Audit().free_blocks, kBlocks - 3);
  EXPECT_LE(FreeBlocks(), 1U);
  CatchUp(client);
  EXPECT_EQ(client.log, (Log{{kNoBuffer, sent - 7, 7}}));
  EXPECT_EQ(client.accounted(), source_.sent());
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
}

TEST_P(Behind, TheOldestGoesFirst) {
  Client client(queue_, 2, 0);
  source_.Send(kPool + 3 * kSlotsPerBlock);
  CatchUp(client);
  EXPECT_EQ(client.log, (Log{{kQuota, 2 * kSlotsPerBlock, 3 * kSlotsPerBlock}}));
  EXPECT_EQ(client.delivered, kPool);
}

TEST_P(Behind, AReaderThatNeverMovesKeepsWhatItHasButNoLongerCyclesThePool) {
  Client fast(queue_, 2, 0);
  Client stopped(queue_, 2, 0);
  EXPECT_GE(BlocksFilledBy(3 * kBlocks, fast), kBlocks - 2);
  EXPECT_LE(BlocksFilledBy(3 * kBlocks, fast), 3U);

  const ReaderCounters counters = queue_.CountersOf(*queue_.readers()[1]);
  EXPECT_EQ(counters.delivered + counters.dropped.Sum() + counters.behind, source_.sent());
  CatchUp(stopped);
  EXPECT_EQ(stopped.accounted(), source_.sent());
  EXPECT_EQ(stopped.Lost(kQuota), counters.dropped[kQuota]);
  EXPECT_GE(stopped.delivered, kPool - 2 * kSlotsPerBlock);
  EXPECT_EQ(fast.gaps, 0U);

  source_.Send(kPool - 2 * kSlotsPerBlock);  // It has moved, and so has the history again.
  CatchUp(stopped);
  EXPECT_EQ(stopped.Lost(kQuota), counters.dropped[kQuota]);
}

TEST_P(Behind, ANewReaderGetsItsWholeQuotaFromAFullHistory) {
  Client stopped(queue_, 2, 0);
  source_.Send(4 * kPool);
  Client late(queue_, kBlocks - 3, 0, source_.sent());
  source_.Send((kBlocks - 3) * kSlotsPerBlock);
  late.Drain();
  EXPECT_EQ(late.delivered, (kBlocks - 3) * kSlotsPerBlock);
}

TEST_P(Behind, TheEndWaitsForTheBacklog) {
  Client client(queue_, 2, 0);
  source_.Send(5000);
  queue_.End(shm::EndReason::kEndOfInput);
  CatchUp(client);
  EXPECT_EQ(client.delivered, 5000U);
  EXPECT_EQ(client.end, shm::EndReason::kEndOfInput);
}

TEST_P(Behind, TotalsOutlastTheReaderAndABacklogThatItLeftIsNoLoss) {
  Client client(queue_, 2, 0);
  source_.Send(kPool + 3 * kSlotsPerBlock);
  client.lane().Leave();
  EXPECT_EQ(queue_.Audit().dropped.Sum(), 3 * kSlotsPerBlock);
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
}

TEST_P(Behind, ADoubtHoldsReadersUntilItsGapIsInPlace) {
  Client client(queue_, 8, 0);
  source_.Send(10);
  source_.Omit(5);
  queue_.RaiseDoubt();
  source_.Send(10);
  queue_.RaiseDoubt();
  source_.Send(10);
  Client late(queue_, 8, 0, 10);
  Idle(kMillisecond);
  client.Drain();
  EXPECT_EQ(client.delivered, 10U);

  queue_.SettleDoubts(1, 5);
  Idle(kMillisecond);
  client.Drain();
  EXPECT_EQ(client.delivered, 20U);
  queue_.SettleDoubts(2, 0);
  for (Client* each : {&client, &late}) {
    CatchUp(*each);
    EXPECT_EQ(each->log, (Log{{kNoBuffer, 10, 5}}));
    EXPECT_EQ(each->accounted(), 35U);
  }
}

TEST_P(Behind, ALossOfUnknownSizeIsAnnouncedAtEachDoubt) {
  Client client(queue_, 8, 0);
  for (int i = 0; i < 2; ++i) {
    source_.Send(10);
    queue_.RaiseDoubt();
  }
  source_.Send(10);
  queue_.SettleDoubts(2, std::nullopt);
  CatchUp(client);
  EXPECT_EQ(client.log, (Log{{kOverrun, 10, 0}, {kOverrun, 20, 0}}));
}

TEST_P(Behind, AnUnansweredDoubtEndsInTimeOrBeforeItCostsAPacketAndItsGapComesLate) {
  Client client(queue_, 8, 0);
  queue_.RaiseDoubt();
  source_.Send(10);
  CatchUp(client);
  CatchUp(client);
  EXPECT_EQ(client.delivered, 10U);

  queue_.RaiseDoubt();
  for (uint32_t i = 0; i < 2 * kBlocks; ++i) {
    source_.Send(kSlotsPerBlock);
    client.Drain();
  }
  EXPECT_EQ(client.delivered, source_.sent());
  queue_.SettleDoubts(2, 3);
  CatchUp(client);
  EXPECT_EQ(client.log, (Log{{kNoBuffer, source_.sent(), 3}}));
}

TEST_P(Behind, ADoubtCostsAKeenReaderNothingThoughStoppedOnesHoldMostOfThePool) {
  Client keen(queue_, 4, 0);
  Client stopped(queue_, kBlocks - 5, 0);
  for (uint32_t i = 0; i < 3 * kBlocks; ++i) {
    if (i == kBlocks) queue_.RaiseDoubt();
    source_.Send(kSlotsPerBlock);
    keen.Drain();
  }
  EXPECT_EQ(keen.delivered, source_.sent());
}

TEST_P(Behind, NoSpanCrossesFromOneTableIntoTheNext) {
  Client client(queue_, 8, 0, 0, /*version=*/2);
  source_.Send(4 * kSlotsPerBlock);
  client.Read();
  for (uint64_t position = 0; position < source_.sent(); position += kSlotsPerBlock)
    EXPECT_EQ(shm::PositionOf(client.ring.SlotAt(position)), position);
}

class Named : public Behind {
 protected:
  void Attach(uint32_t quota = 2) {
    client_.emplace(queue_, quota, 0, place_ ? place_->index : source_.sent(), 2, /*named=*/true,
                    place_ ? &*place_ : nullptr);
    queue_.KeepFrom(std::nullopt);
  }
  void Leave() {
    place_ = client_->lane().Leave();
    EXPECT_EQ(place_.value().index, client_->FirstUnreleased());
    client_.reset();
  }

  std::optional<Client> client_;
  std::optional<Place> place_;
};
INSTANTIATE_TEST_SUITE_P(Protocol, Named, testing::Values(2));

TEST_P(Named, GoesOnFromTheFirstPacketThatWasNotWhollyReleased) {
  Attach();
  source_.Send(100, /*links=*/3);
  client_->Read();
  client_->Release(31);
  Leave();
  EXPECT_EQ(place_->index, 10U);
  source_.Send(kPool - kSlotsPerBlock);
  Attach();
  CatchUp(*client_);
  EXPECT_EQ(client_->delivered, source_.sent() - 10);
}

TEST_P(Named, APlaceThatWasOverwrittenIsAnExactGapAndItsOutagesAreNotForgotten) {
  Attach();
  source_.Send(100);
  client_->Drain();
  Leave();
  source_.Lose(kLinkDown, 0);
  source_.Send(kPool + 2 * kSlotsPerBlock);
  source_.Lose(kLinkDown, 0);
  Attach();
  CatchUp(*client_);
  EXPECT_EQ(client_->log, (Log{{kLinkDown, 100, 0},
                               {kOverwritten, 100, 2 * kSlotsPerBlock - 100},
                               {kLinkDown, source_.sent(), 0}}));
}

TEST_P(Named, AnOutageAtThePlaceIsToldOnceUnlessItWasNotReleased) {
  Attach();
  source_.Send(5);
  source_.Lose(kLinkDown, 0);
  Idle();
  client_->Read();
  client_->Release(5);
  for (const size_t gaps : {1, 0}) {
    Leave();
    Attach();
    CatchUp(*client_);
    EXPECT_EQ(client_->gaps, gaps);
  }
}

TEST_P(Named, AnUncountedGapInTheBacklogOutlivesTheReaderAndTheHistory) {
  Attach();
  source_.Send(5 * kSlotsPerBlock);
  source_.Lose(kOverrun, 0);
  Leave();
  source_.Send(kPool + kSlotsPerBlock);
  Attach();
  CatchUp(*client_);
  EXPECT_EQ(client_->log, (Log{{kOverrun, 0, 0}, {kOverwritten, 0, 6 * kSlotsPerBlock}}));
}

TEST_P(Named, TheGapOfARebuildIsToldUntilItIsReleased) {
  place_ = {.rebuilt = true};
  for (const bool releases : {false, true}) {
    Attach();
    Idle();
    client_->Read();
    EXPECT_EQ(client_->log, (Log{{kQueueReset, 0, 0}}));
    if (releases) client_->Release();
    Leave();
  }
  Attach();
  CatchUp(*client_);
  EXPECT_EQ(client_->gaps, 0U);
}

TEST_P(Named, TheQueuesTotalCountsALossOnceHoweverOftenItIsTold) {
  Attach();
  source_.Send(4 * kPool);
  for (int restart = 0; restart < 3; ++restart) {
    Leave();
    Attach();
    Idle();
  }
  CatchUp(*client_);
  EXPECT_EQ(queue_.Audit().dropped.Sum(), source_.sent() - client_->delivered);
}

TEST_P(Named, AForgottenPlaceFreesThePool) {
  Attach();
  Leave();
  source_.Send(kPool / 2);
  EXPECT_LT(FreeBlocks(), kBlocks - 1);
  queue_.KeepFrom(std::nullopt);
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
}

TEST_P(Named, ASkipIsAGapToThePresentThatIsNoLoss) {
  Attach();
  source_.Send(5000);
  const shm::Answer before = client_->lane().Answer(/*skip=*/false);
  EXPECT_EQ(before.lag, 5000U);
  EXPECT_EQ(before.behind, 5000 - 2 * kSlotsPerBlock);
  EXPECT_EQ(client_->lane().Answer(/*skip=*/true).dropped, 0U);
  source_.Send(1);
  CatchUp(*client_);
  EXPECT_EQ(client_->log, (Log{{kSkipped, 2 * kSlotsPerBlock, before.behind}}));
  EXPECT_EQ(client_->accounted(), 5001U);
}

TEST_P(Named, UnderRandomLossDoubtsAndRestartsEveryNumberIsAccountedForOnce) {
  std::mt19937 random(2);
  Client other(queue_, 3, 1024);
  uint64_t in_doubt = 0;
  uint64_t overwritten = 0;
  const auto settle = [&] { queue_.SettleDoubts(queue_.doubts(), std::exchange(in_doubt, 0)); };
  for (int step = 0; step < 100'000 && !HasFailure(); ++step) {
    const uint32_t dice = random() % 1000;
    Client& someone = client_ && random() % 2 == 0 ? *client_ : other;
    if (dice < 10) {
      settle();
      source_.Send(random() % (3 * kPool), 1 + random() % 2);
    } else if (dice < 300) {
      if (random() % 4 == 0) settle();
      source_.Send(1 + random() % 100, 1 + random() % 3);
    } else if (dice < 330) {
      source_.Lose(dice < 320 ? kReceiveError : kLinkDown, dice < 320 ? 1 : 0);
    } else if (dice < 350) {
      settle();
      source_.Omit(in_doubt = random() % 3);
      queue_.RaiseDoubt();
    } else if (dice < 550) {
      someone.Read();
    } else if (dice < 750) {
      someone.Release(random() % 3000);
    } else if (dice < 755) {
      someone.lane().Answer(/*skip=*/true);
    } else if (dice < 950) {
      Idle(static_cast<Nanos>(random() % 200) * kMicrosecond);
    } else if (client_) {
      overwritten += client_->Lost(kOverwritten);
      Leave();
    } else {
      if (!place_) settle();
      Attach(2 + random() % 10);
    }
  }
  settle();
  if (!client_) Attach();
  for (Client* client : {&*client_, &other}) {
    CatchUp(*client);
    EXPECT_EQ(client->accounted(), source_.sent());
  }
  EXPECT_GT(overwritten, 0U);
  EXPECT_EQ(FreeBlocks(), kBlocks - 1);
}

}  // namespace
}  // namespace nicd
