// Holds the vector decoder equal to the scalar one over random completions, broken ones included.
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "daemon/drivers/mlx5/ring/tests/paper_card.h"

// Stands in for the library's, so that the paper card has a clock with a tick of 6.4 ns.
extern "C" int mlx5dv_get_clock_info(ibv_context* /*context*/, mlx5dv_clock_info* info) {
  *info = {.nsec = 1'700'000'000'000'000'000,
           .frac = 12345,
           .mult = 53687091,
           .shift = 23,
           .mask = (1ULL << 41) - 1};
  return 0;
}

namespace nicd::mlx5 {
namespace {

constexpr Layout kLayout = {RxMode::kStriding, 256, 256, 512, 1, 4};

// Gives the same completions to a ring with each decoder.
class Twins {
 public:
  Twins(uint32_t seed, bool compressed) : random_(seed), compressed_(compressed) {}

  // One run of traffic. `oddity` is how rare, as in one in so many, each kind of trouble is.
  void Write(uint32_t oddity) {
    const uint32_t longest = Chance(2) ? 200 : 9000;
    const bool mixed = Chance(2);
    const uint64_t stop = strides_ + random_() % (2 * kLayout.strides_per_wqe);
    while (strides_ < stop) {
      const uint32_t count = compressed_ && Chance(8) ? 1 + random_() % 70 : 1;
      Bytes64 cqe = RandomCqe(mixed, oddity);
      std::vector<Mini> minis;
      while (minis.size() < count && strides_ < stop) minis.push_back(Next(longest, oddity));
      if (minis.size() == 1) {
        cqe.Put(44, 4, minis[0].byte_count).Put(60, 2, minis[0].stride);
        if (Chance(oddity)) cqe.Put(55, 1, 0x01).Put(63, 1, 0xe0);
      }
      for (PaperCard* card : {&scalar_, &vector_})
        minis.size() == 1 ? card->Write(cqe) : card->WriteBlock(minis, cqe);
    }
  }

  // Returns false once the rings have failed, as they must together.
  bool Compare() {
    const auto expected = scalar_.Drain();
    const auto got = vector_.Drain();
    EXPECT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < std::min(got.size(), expected.size()); ++i) {
      if (std::memcmp(&got[i], &expected[i], sizeof got[i]) == 0) continue;
      ADD_FAILURE() << "descriptor " << packets + i << " differs";
      return false;
    }
    packets += got.size();
    EXPECT_EQ(vector_.consumer_index(), scalar_.consumer_index());
    EXPECT_EQ(vector_.posted(), scalar_.posted());
    EXPECT_EQ(vector_.queue().Audit().bytes, scalar_.queue().Audit().bytes);
    EXPECT_EQ(vector_.ring().failed(), scalar_.ring().failed());
    return !scalar_.ring().failed();
  }

  uint64_t packets = 0;

 private:
  bool Chance(uint32_t one_in) { return random_() % one_in == 0; }

  Bytes64 RandomCqe(bool mixed, uint32_t oddity) {
    Bytes64 cqe;
    for (size_t at = 0; at < cqe.size(); at += 8) cqe.Put(at, 8, random_());
    if (!mixed) cqe.Put(28, 2, kGoodUdp4);
    if (Chance(4)) cqe.Put(16, 1, 0);
    if (Chance(4)) cqe.Put(57, 3, 0);
    ticks_ += Chance(oddity) ? random_() % (1 << 22) - (1 << 20) : random_() % 2000;
    return cqe.Put(48, 8, ticks_).Put(63, 1, Chance(4) ? 0x22 : 0x20);
  }

  Mini Next(uint32_t longest, uint32_t oddity) {
    const uint32_t length = 1 + random_() % longest;
    const auto stride = static_cast<uint16_t>(strides_ % kLayout.strides_per_wqe);
    const uint32_t left = kLayout.strides_per_wqe - stride;
    const uint32_t strides = (length + 255) / 256 + (Chance(50) ? 1 : 0);
    Mini mini = {strides > left ? 0x80000000 | left << 16 : strides << 16 | length, stride};
    strides_ += std::min(strides, left);
    if (Chance(20 * oddity)) mini.byte_count ^= 1U << random_() % 32;
    if (Chance(100 * oddity)) mini.byte_count &= 0xffff0000;
    if (Chance(100 * oddity)) mini.stride ^= 1U << random_() % 16;
    return mini;
  }

  std::mt19937_64 random_;
  const bool compressed_;
  ibv_context clock_ = {};
  PaperCard scalar_{kLayout, 2048, compressed_, DirectRing::Decoder::kGeneral, &clock_};
  PaperCard vector_{kLayout, 2048, compressed_, DirectRing::Decoder::kFastest, &clock_};
  uint64_t ticks_ = (uint64_t{7} << 32) - 3'000'000;  // The low word wraps on the way.
  uint64_t strides_ = 0;
};

TEST(VectorDecoder, AgreesWithTheScalarOne) {
  if (!HasVectorDecoder()) GTEST_SKIP() << "needs AVX2";
  uint64_t packets = 0;
  uint32_t broken = 0;
  for (uint32_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Twins twins(seed, seed % 2 == 0);
    bool running = true;
    for (int run = 0; run < 40 && running; ++run) {
      twins.Write(seed % 3 == 0 ? 5000 : 60);
      running = twins.Compare();
    }
    packets += twins.packets;
    broken += running ? 0 : 1;
  }
  EXPECT_GT(packets, 500'000);
  EXPECT_GT(broken, 100);
}

}  // namespace
}  // namespace nicd::mlx5
