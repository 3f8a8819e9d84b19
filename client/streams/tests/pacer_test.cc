// The pacer's schedule, on a made-up clock.
#include "client/streams/pace/pacer.h"

#include <gtest/gtest.h>

#include <nicd/streams.hpp>
#include <random>
#include <vector>

namespace nicd::streams {
namespace {

struct Sent {
  int64_t time;
  uint64_t bytes_before;
};

// Each wait overshoots by up to `jitter`, and the sender stalls once.
std::vector<Sent> Send(const nicd_pace& pace, int64_t jitter, int64_t stall) {
  std::mt19937 random(1);
  Pacer pacer(pace);
  std::vector<Sent> sent;
  int64_t now = kSecond;
  for (uint64_t i = 0, total = 0; i < 400'000; ++i) {
    if (pacer.Due(0) > now) now = pacer.Due(0) + random() % jitter;
    if (i == 1000) now += stall;
    const size_t bytes = 60 + random() % 1455;
    pacer.Count(bytes, 0, now);
    sent.push_back({now, std::exchange(total, total + bytes)});
  }
  return sent;
}

TEST(Pacer, TheMeanIsRightAndBurstsAreBounded) {
  for (const double rate : {1e6, 123'456'789.0, 1e10, 4e11}) {
    const auto jitter = std::min(static_cast<int64_t>(8e9 * 30'000 / rate), kMillisecond);
    const std::vector<Sent> sent =
        Send({.bits_per_second = rate}, jitter, std::min(jitter * 500, 90 * kMillisecond));
    EXPECT_NEAR(8e9 * sent.back().bytes_before / (sent.back().time - sent[0].time) / rate, 1, 0.001)
        << rate;
    // A bucket that leaks at the catching-up rate never holds more than a burst.
    double bucket = 0, fullest = 0;
    for (size_t i = 0; i + 1 < sent.size(); ++i) {
      const double leaked = i == 0 ? 0 : 1.25 * rate / 8e9 * (sent[i].time - sent[i - 1].time);
      bucket = std::max(bucket - leaked, 0.0) + (sent[i + 1].bytes_before - sent[i].bytes_before);
      fullest = std::max(fullest, bucket);
    }
    EXPECT_LE(fullest, (64 << 10) + 1600) << rate;
  }
}

TEST(Pacer, ALongPauseEarnsLittleCredit) {
  const std::vector<Sent> sent = Send({.packets_per_second = 100'000}, 1, 10 * kSecond);
  EXPECT_NEAR(sent.back().time - sent[0].time, 14 * kSecond - 100 * kMillisecond, kMillisecond);
}

TEST(Pacer, OverheadCounts) {
  Pacer pacer({.overhead_bytes = 24, .bits_per_second = 1e9});
  pacer.Count(60, 0, 1000);
  EXPECT_EQ(pacer.Due(0), 1000 + 672);
}

TEST(Pacer, SpeedScalesTheFramesOwnSpacing) {
  Pacer pacer({.speed = 4});
  std::vector<int64_t> times;
  for (const uint64_t time : {9000, 9400, 9300, 17000}) {
    times.push_back(std::max<int64_t>(pacer.Due(time), 50));
    pacer.Count(60, time, times.back());
  }
  EXPECT_EQ(times, (std::vector<int64_t>{50, 150, 150, 2050}));
}

TEST(Pacer, AFrameThatIsNotDueTimesOutUncounted) {
  client::Pacer pacer({.packets_per_second = 1e-3});
  EXPECT_TRUE(pacer.Wait(60));
  EXPECT_FALSE(pacer.Wait(60, 0, {}));
  for (const nicd_pace& pace : {nicd_pace{}, {.bits_per_second = 1, .speed = 1}, {.speed = -1}})
    EXPECT_THROW(client::Pacer{pace}, Error);
}

}  // namespace
}  // namespace nicd::streams
