// Most of these are mistakes that other mlx5 drivers have made and fixed.
#include <gtest/gtest.h>

#include "daemon/drivers/mlx5/ring/tests/paper_card.h"

namespace nicd::mlx5 {
namespace {

using namespace shm;  // NOLINT(google-build-using-namespace): the flags.

// Mode, stride, pitch, strides in a WQE, WQEs in a block, blocks posted.
constexpr Layout kStriding = {RxMode::kStriding, 256, 256, 512, 1, 2};
constexpr Layout kScatter = {RxMode::kStridingScatter, 2048, 2560, 8, 4, 2};
constexpr Layout kLegacy = {RxMode::kLegacy, 2048, 2560, 5, 32, 2};

constexpr uint16_t kGoodUdp4Flags = kIpv4 | kUdp | kIpChecksumOk | kL4ChecksumOk;

TEST(DirectRing, DecodesACqeWrittenOutByteByByte) {
  PaperCard card(kStriding, 1024);
  card.Write({{0,    0, 0, 0, 0,    0,    0, 0, 0,    0,    0,    0,    0xde, 0xad, 0xbe, 0xef,  //
               0x84, 0, 0, 0, 0x11, 0x22, 0, 0, 0,    0,    0,    0,    0x07, 0x28, 0,    0,     //
               0,    0, 0, 9, 0,    0,    0, 0, 0,    0,    0,    0,    0x00, 0x06, 0x05, 0xe9,  //
               0,    0, 0, 0, 1,    2,    3, 4, 0x7f, 0x12, 0x34, 0x56, 0,    0,    0,    0x20}});
  const auto got = card.Drain();
  ASSERT_EQ(got.size(), 1);
  EXPECT_EQ(got[0].offset, card.OffsetOf(0, 1));
  EXPECT_EQ(got[0].length, 1513);
  EXPECT_EQ(got[0].hash, 0xdeadbeef);
  EXPECT_EQ(got[0].rule, 0x123456);
  EXPECT_EQ(got[0].flags, kGoodUdp4Flags | kHashValid | kRuleValid);
}

TEST(DirectRing, ReadsAGoodBitOnlyWithItsHeaderType) {
  const std::pair<uint16_t, int> cases[] = {
      {0x0100, 0},
      {0x0700, 0},
      {0x0104, kIpv6},
      {0x0108, kIpv4},
      {0x0708, kIpv4 | kIpChecksumOk},
      {0x0724, kIpv6 | kUdp | kL4ChecksumOk},
      {0x0528, kIpv4 | kUdp | kL4ChecksumOk},
      {0x0318, kIpv4 | kTcp | kIpChecksumOk},
      {0x0738, kIpv4 | kTcp | kIpChecksumOk | kL4ChecksumOk},
      {0x0744, kIpv6 | kTcp | kL4ChecksumOk},
      {0x07a8, kIpv4 | kFragment | kIpChecksumOk},
      {0xff2b, kGoodUdp4Flags},
  };
  PaperCard card(kLegacy, 64);
  for (const auto& [status, flags] : cases) {
    card.Write(Received(60, 0, status));
    EXPECT_EQ(card.Drain().at(0).flags, flags) << std::hex << status;
  }
}

TEST(DirectRing, FindsOneBadChecksumAtEachPlaceInBatchesOf1To17) {
  for (const Layout& layout : {kStriding, kScatter, kLegacy}) {
    PaperCard card(layout, 1024);
    uint32_t stride = 0;
    for (uint32_t batch = 1; batch <= 17; ++batch) {
      for (uint32_t bad = 0; bad < batch; ++bad) {
        for (uint32_t i = 0; i < batch; ++i) {
          card.Write(Received((layout.striding() ? 0x10000 : 0) + 61 + i,
                              stride++ % layout.strides_per_wqe, i == bad ? 0x0328 : 0x0728));
        }
        const auto got = card.Drain();
        ASSERT_EQ(got.size(), batch);
        for (uint32_t i = 0; i < batch; ++i) {
          ASSERT_EQ(got[i].length, 61 + i);
          ASSERT_EQ(got[i].flags, kGoodUdp4Flags & ~(i == bad ? kL4ChecksumOk : 0));
        }
      }
    }
  }
}

TEST(DirectRing, LinksFollowThePostedBuffersAndAddUp) {
  for (const Layout& layout : {kScatter, kLegacy}) {
    for (const uint32_t length : {61U, 2047U, 2048U, 2049U, 4096U, 9017U, 10240U}) {
      PaperCard card(layout, 64);
      const uint32_t links = (length + 2047) / 2048;
      card.Write(Received(layout.striding() ? links << 16 | length : length));
      const auto got = card.Drain();
      ASSERT_EQ(got.size(), links);
      for (uint32_t i = 0; i < links; ++i) {
        EXPECT_EQ(got[i].offset, card.OffsetOf(0, i + (layout.striding() ? 1 : 0)));
        EXPECT_EQ(got[i].length, std::min(2048U, length - 2048 * i));
        EXPECT_EQ(got[i].flags, kGoodUdp4Flags | (i + 1 < links ? kMore : 0));
      }
    }
  }
}

TEST(DirectRing, PadsAScatterListWithTerminators) {
  const PaperCard card(kLegacy, 64);
  for (uint32_t i = 0; i < 8; ++i) {
    const auto segment = card.SegmentOf(63, i);
    EXPECT_EQ(segment.length, i < 5 ? 2048 : 0);
    EXPECT_EQ(segment.lkey, i < 5 ? PaperCard::kLkey : 0x100);
    EXPECT_EQ(segment.address != 0, i < 5);
  }
}

TEST(DirectRing, AFillerEndsItsWqeAndLendsNoFlags) {
  PaperCard card(kStriding, 1024);
  EXPECT_EQ(card.SegmentOf(0, 1).length, 512 * 256);
  EXPECT_EQ(card.posted(), 2);  // WQEs, not strides.
  card.Write(Received(500 << 16 | 100));
  card.Write(Received(0x800c0c00, 500, 0x0104));  // The length of a filler means nothing.
  card.Write(Received(0x00010041));
  const auto got = card.Drain();
  ASSERT_EQ(got.size(), 2);
  EXPECT_EQ(got[1].offset, card.OffsetOf(1, 1));
  EXPECT_EQ(got[1].flags, kGoodUdp4Flags);
  EXPECT_EQ(card.posted(), 3);

  card.Write(Received(511 << 16 | 100, 1));  // An exact fit has no filler.
  EXPECT_EQ(card.Drain().at(0).offset, got[1].offset + 256);
  EXPECT_EQ(card.posted(), 4);
}

TEST(DirectRing, TakesStridesAndFillersFromTheMiniEntries) {
  PaperCard card(kStriding, 1024, true);
  card.WriteBlock({{0x0024233a, 0}, {0x0003003d, 36}, {0x81d90000, 39}},
                  Received(0).Put(12, 5, 0xdeadbeef84).Put(57, 3, 7));
  const auto got = card.Drain();
  ASSERT_EQ(got.size(), 2);
  EXPECT_EQ(got[0].length, 9018);
  EXPECT_EQ(got[1].length, 61);
  EXPECT_EQ(got[1].offset - got[0].offset, 36 * 256);
  EXPECT_EQ(got[1].rule, 7);
  EXPECT_EQ(got[1].flags, kGoodUdp4Flags | kRuleValid);  // The title's hash is not this packet's.
  EXPECT_EQ(card.posted(), 3);
}

TEST(DirectRing, ReadsBlocksOfEverySizeFromEveryPlaceInTheCq) {
  PaperCard card(kLegacy, 64, true);
  for (uint32_t size = 2; size <= 33; ++size) {
    for (uint32_t place = 0; place < 64; ++place) {
      while (card.produced() % 64 != place) {
        card.Write(Received(60));
        ASSERT_EQ(card.Drain().size(), 1);
      }
      std::vector<Mini> minis;
      for (uint32_t i = 0; i < size; ++i) minis.push_back({0x119 + i + place % 2});
      card.WriteBlock(minis);
      const auto got = card.Drain();
      ASSERT_EQ(got.size(), size);
      for (uint32_t i = 0; i < size; ++i) ASSERT_EQ(got[i].length, minis[i].byte_count);
      ASSERT_EQ(card.consumer_index(), card.produced());
    }
  }
}

TEST(DirectRing, ABlockOutlastsAPollWithoutGivingUpUnreadArrays) {
  PaperCard card(kStriding, 1024, true);
  std::vector<Mini> minis;
  for (uint16_t i = 0; i < 3; ++i) card.Write(Received(0x1003c, i));
  for (uint16_t i = 0; i < 300; ++i) minis.push_back({0x1003cU + i % 100, uint16_t(i + 3)});
  card.WriteBlock(minis);
  ASSERT_TRUE(card.ring().Poll());
  const uint64_t decoded = card.queue().Audit().received - 3;
  ASSERT_LT(decoded, 300);
  EXPECT_LE(card.consumer_index(), 3 + (decoded + 7) / 8 * 8);
  const auto got = card.Drain();
  ASSERT_EQ(got.size(), 303);
  for (uint32_t i = 0; i < 300; ++i) EXPECT_EQ(got[3 + i].length, 60 + i % 100);
}

TEST(DirectRing, StaleSlotsDoNotLookNewInLaterLaps) {
  // The low byte of an array's last length lies where the opcode and the owner would.
  for (const uint32_t length : {0x120U, 0x121U}) {
    for (uint32_t laps = 1; laps <= 3; ++laps) {
      PaperCard card(kLegacy, 64, true);
      for (int i = 0; i < 64; ++i) card.Write(Received(60));
      ASSERT_EQ(card.Drain().size(), 64);
      for (uint32_t lap = 0; lap < laps; ++lap) {
        card.WriteBlock(std::vector<Mini>(64, {length}));
        ASSERT_EQ(card.Drain().size(), 64);
      }
      for (int i = 0; i < 128; ++i) {
        ASSERT_FALSE(card.ring().Poll()) << "slot " << i;
        card.Write(Received(60));
        ASSERT_EQ(card.Drain().size(), 1);
      }
    }
  }
}

TEST(DirectRing, TheCqMayBeLargerOrSmallerThanTheRq) {
  for (const uint32_t entries : {4U, 64U, 512U}) {
    PaperCard card(kLegacy, entries);
    for (uint32_t i = 0; i < 1500; ++i) {
      const uint64_t expected = card.OffsetOf(i % 64, 0);
      card.Write(Received(60));
      const auto got = card.Drain();
      ASSERT_EQ(got.size(), 1);
      ASSERT_EQ(got[0].offset, expected);
    }
  }
}

TEST(DirectRing, TheCqIndexIsBigEndianAndWrapsAt24BitsAndTheRqIndexAt16) {
  PaperCard card({RxMode::kLegacy, 64, 64, 1, 1024, 2}, 2048, true);
  card.DetachReader();
  const std::vector<Mini> minis(1023, {60});
  while (card.produced() < 0x1001000) {
    card.WriteBlock(minis);
    card.Drain();
    ASSERT_EQ(card.consumer_index(), card.produced() % 0x1000000);
    ASSERT_EQ(card.posted(), (card.produced() / 1024 * 1024 + 2048) % 0x10000);
  }
  EXPECT_EQ(card.queue().Audit().received, card.produced());
  card.ring().Arm();
  EXPECT_EQ(card.arm_record(), card.produced() % 0x1000000);
  EXPECT_EQ(card.arm_register(), uint64_t{card.arm_record()} << 32 | 0x123456);
}

TEST(DirectRing, AHarmlessErrorUsesItsStridesAndBecomesAGap) {
  PaperCard card(kStriding, 1024);
  card.Write(Received(0x1003c, 0));
  card.Write(Failed(0x01, 0x50000));
  card.Write(Received(0x1003c, 6));
  const auto got = card.Drain();
  ASSERT_EQ(got.size(), 3);
  EXPECT_EQ(got[1].flags, kGap);
  EXPECT_EQ(got[1].offset, 1);
  EXPECT_EQ(GapReason{got[1].rule}, GapReason::kReceiveError);
  EXPECT_EQ(got[2].offset, got[0].offset + 6 * 256);
  EXPECT_FALSE(card.TakeAlarm());
}

TEST(DirectRing, AnImpossibleCqeStopsTheQueueAndARestartClearsEveryIndex) {
  const std::pair<const char*, Bytes64> cases[] = {
      {"no strides", Received(0x0000003c, 1)},
      {"more strides than are left", Received(0x0200003c, 1)},
      {"an empty filler", Received(0x80000000, 1)},
      {"a filler beyond the WQE", Received(0xbfff0000, 1)},
      {"longer than its strides", Received(0x00010101, 1)},
      {"no length", Received(0x00010000, 1)},
      {"another stride index", Received(0x0001003c, 2)},
      {"a block of one", Received(1).Put(63, 1, 0x2c)},
      {"a block larger than the CQ", Received(1025).Put(63, 1, 0x2c)},
      {"a send completion", Received(0x0001003c, 1).Put(63, 1, 0x00)},
      {"an error beyond the WQE", Failed(0x01, 0x02000000)},
      {"a bad operation", Failed(0x02)},
      {"a protection fault", Failed(0x04)},
      {"a flush", Failed(0x05)},
  };
  for (const auto& [name, cqe] : cases) {
    SCOPED_TRACE(name);
    PaperCard card(kStriding, 1024, true);
    card.Write(Received(0x1003c, 0));
    card.Write(cqe);
    card.WriteBlock(std::vector<Mini>(20, {0x10020, 1}));
    EXPECT_EQ(card.Drain().size(), 1);
    EXPECT_TRUE(card.ring().failed());
    EXPECT_TRUE(card.TakeAlarm());

    card.ring().Halt();
    card.ring().Clear();
    EXPECT_EQ(card.queue().Audit().free_blocks, 16);
    EXPECT_EQ(card.consumer_index(), 22);
    card.ring().Start();
    EXPECT_EQ(card.posted(), 2);
    card.Write(Received(0x1003d, 0));
    const auto got = card.Drain();
    ASSERT_EQ(got.size(), 1);
    EXPECT_EQ(got[0].offset, card.OffsetOf(0, 1));
  }
}

TEST(DirectRing, ALegacyLengthBeyondTheScatterListStopsTheQueue) {
  PaperCard card(kLegacy, 64);
  card.Write(Received(10241));
  EXPECT_TRUE(card.Drain().empty());
  EXPECT_TRUE(card.ring().failed());
}

}  // namespace
}  // namespace nicd::mlx5
