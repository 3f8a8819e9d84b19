#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "tools/nicperf/smart/backoff.h"
#include "tools/nicperf/smart/throttle.h"

namespace nicperf {
namespace {

using nicd::Nanos;
using Curve = std::function<double(double)>;  // Completions a microsecond, by limit.

Curve PeakAt(double best) {
  return [best](double limit) { return 100 / (1 + std::abs(std::log(limit / best))); };
}

struct Simulation {
  // Epochs are uneven, as they are on a busy machine.
  void Run(const Curve& curve, int epochs) {
    for (int i = 0; i < epochs; ++i) {
      const Nanos step = ThrottleTuner::kEpoch * (1 + i % 3);
      completions += static_cast<uint64_t>(curve(tuner.limit()) * static_cast<double>(step) / 1000);
      tuner.Observe(now += step, completions);
    }
  }
  ThrottleTuner tuner{256, 0};
  Nanos now = 0;
  uint64_t completions = 0;
};

TEST(Throttle, FindsTheBestLimitAndFollowsItWhenTheCurveMoves) {
  Simulation simulation;
  simulation.Run(PeakAt(8), 20);
  EXPECT_EQ(simulation.tuner.limit(), 8);
  simulation.Run(PeakAt(32), 40);
  EXPECT_EQ(simulation.tuner.limit(), 8);  // It is still held.
  simulation.Run(PeakAt(32), 30);
  EXPECT_EQ(simulation.tuner.limit(), 32);
}

TEST(Throttle, StaysOffUnlessItGainsFivePercentAndIgnoresIdleEpochs) {
  Simulation simulation;
  simulation.Run([](double) { return 0; }, 100);
  EXPECT_EQ(simulation.tuner.limit(), 2);
  simulation.Run([](double limit) { return limit == 6 ? 104 : 100; }, 20);
  EXPECT_EQ(simulation.tuner.limit(), 256);
  EXPECT_EQ(ThrottleTuner(1, 0).limit(), 1);
}

TEST(Backoff, CutsConcurrencyThenWaitsLongerAndUndoesBoth) {
  Nanos now = 0;
  Backoff backoff(8, 0, now);
  const auto windows = [&](int count, bool succeed) {
    while (count-- > 0) backoff.Record(succeed, now += Backoff::kWindow);
  };
  windows(3, false);
  EXPECT_EQ(backoff.concurrency(), 1);
  EXPECT_EQ(backoff.ceiling(), Backoff::kUnit);
  windows(20, false);
  EXPECT_EQ(backoff.ceiling(), Backoff::kLargestCeiling);
  EXPECT_EQ(backoff.Delay(3) / Backoff::kUnit, 4);
  EXPECT_EQ(backoff.Delay(1000) / Backoff::kUnit, 1024);
  windows(3, true);
  EXPECT_EQ(backoff.concurrency(), 8);
  EXPECT_EQ(backoff.ceiling(), Backoff::kLargestCeiling);
  windows(20, true);
  EXPECT_EQ(backoff.ceiling(), Backoff::kUnit);
}

}  // namespace
}  // namespace nicperf
