#include "client/udp/inbox.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace nicd::udp {
namespace {

TEST(Inbox, KeepsOrderAndCountsWhatDoesNotFitAsItGoesRound) {
  const std::unique_ptr<Inbox> inbox = Inbox::Create();
  std::mt19937 random(1);
  std::deque<std::pair<std::vector<uint8_t>, uint32_t>> expected;
  size_t queued = 0;
  for (int step = 0; step < 12000; ++step) {
    const bool filling = step / 2000 % 2 == 0;
    if (random() % 4 < (filling ? 3U : 1U)) {
      const std::vector<uint8_t> payload(random() % 65536, step);
      const uint32_t drops = inbox->drops();
      inbox->Push({.length = static_cast<uint32_t>(payload.size())}, payload.data());
      if (inbox->drops() != drops) {
        ASSERT_GT(queued, Inbox::kBytes - 256 * 1024);
        continue;
      }
      expected.emplace_back(payload, drops);
      queued += payload.size();
    } else if (!expected.empty()) {
      const auto* payload = reinterpret_cast<const uint8_t*>(&inbox->front() + 1);
      ASSERT_TRUE(std::vector(payload, payload + inbox->front().length) == expected.front().first);
      ASSERT_EQ(inbox->front().drops, expected.front().second);
      queued -= inbox->front().length;
      inbox->Pop();
      expected.pop_front();
    }
    ASSERT_EQ(inbox->empty(), expected.empty());
  }
  EXPECT_GT(inbox->drops(), 100);
}

TEST(Inbox, APlaceIsClaimedOnceAndALossCountsOnlyIfNobodyHadThosePackets) {
  const std::unique_ptr<Inbox> inbox = Inbox::Create();
  const auto claim = [&](uint64_t epoch, uint64_t index, uint64_t lost = 0, uint32_t queue = 0) {
    return inbox->Claim({.flow_id = 7, .epoch = epoch, .index = index, .queue = queue}, lost);
  };
  EXPECT_TRUE(claim(1, 100));
  EXPECT_FALSE(claim(1, 100, /*lost=*/90));
  EXPECT_TRUE(claim(1, 5, 0, /*queue=*/1));
  EXPECT_EQ(inbox->drops(), 0);
  EXPECT_TRUE(claim(1, 111, /*lost=*/90));
  EXPECT_EQ(inbox->drops(), 10);
  EXPECT_TRUE(claim(2, 0));
  EXPECT_FALSE(claim(1, 200));
}

}  // namespace
}  // namespace nicd::udp
