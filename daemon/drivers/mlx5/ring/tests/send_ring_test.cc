// SendRing over plain memory, read back with literal offsets and opcodes.
#include "daemon/drivers/mlx5/ring/send_ring.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>

namespace nicd::mlx5 {
namespace {

using Bytes = std::vector<uint8_t>;
using Links = std::vector<shm::SendDescriptor>;

constexpr uint32_t kBlocks = 16;

uint64_t BigEndian(const uint8_t* bytes, int count) {
  return std::accumulate(bytes, bytes + count, uint64_t{0},
                         [](uint64_t sum, uint8_t byte) { return sum << 8 | byte; });
}

Links Chain(uint32_t links, uint32_t bytes = 20, uint64_t offset = 0) {
  Links chain;
  for (uint32_t i = 0; i < links; ++i)
    chain.push_back({offset + i * 100, bytes, shm::kSendMore, 0});
  chain.back().flags = 0;
  return chain;
}

struct Card {
  explicit Card(bool multi_packet) {
    std::iota(buffers.begin(), buffers.end(), 0);
    for (auto& cqe : cqes) cqe[63] = 0xf0;
    ring.emplace(SendRing::Setup{buffers, 0xa1b2c3d4, 0x123456, multi_packet, -1},
                 mlx5dv_qp{.dbrec = record, .sq = {wqes, kBlocks, 64}, .bf = {&doorbell, 256}},
                 mlx5dv_cq{.buf = cqes, .dbrec = cq_record, .cqe_cnt = kBlocks, .cqe_size = 64});
  }

  void Complete(uint8_t opcode, uint16_t wqe) {
    uint8_t* cqe = cqes[produced % kBlocks];
    cqe[60] = wqe >> 8;
    cqe[61] = wqe & 0xff;
    cqe[63] = opcode << 4 | (produced++ / kBlocks & 1);
  }

  // Runs one batch, which must have asked for one completion and rung with its last WQE.
  std::vector<Bytes> Run() {
    std::vector<Bytes> frames;
    for (const uint16_t end = be32toh(record[1]); block != end;) {
      Bytes wqe;
      const size_t size = size_t{wqes[block % kBlocks * 64 + 7]} * 16;
      for (size_t i = 0; i < size; ++i) wqe.push_back(wqes[(block * 64 + i) % sizeof wqes]);
      EXPECT_EQ(BigEndian(&wqe.at(1), 2), block);
      const size_t inlined = BigEndian(&wqe[28], 2);
      if (wqe[3] == 0x0a) frames.emplace_back(&wqe[30], &wqe[30] + inlined);
      for (size_t at = (30 + inlined + 15) / 16 * 16; at < size; at += 16) {
        if (wqe[3] == 0x29) frames.emplace_back();
        EXPECT_NE(BigEndian(&wqe[at], 4), 0U);
        EXPECT_EQ(BigEndian(&wqe[at + 4], 4), 0xa1b2c3d4);
        const auto data = buffers.begin() + (BigEndian(&wqe[at + 8], 8) -
                                             reinterpret_cast<uintptr_t>(buffers.data()));
        frames.back().insert(frames.back().end(), data, data + BigEndian(&wqe[at], 4));
      }
      const uint16_t start = std::exchange(block, block + (size + 63) / 64);
      EXPECT_EQ(wqe[11], block == end ? 0x08 : 0);
      if (block != end) continue;
      EXPECT_EQ(std::memcmp(&doorbell, wqe.data(), 8), 0);
      Complete(0, start);
    }
    return frames;
  }

  void ExpectSends(std::span<const shm::SendDescriptor> links) {
    while (!links.empty()) {
      const uint32_t taken = ring->Post(links);
      ASSERT_GT(taken, 0U);
      std::vector<Bytes> expected(1);
      for (const shm::SendDescriptor& link : links.first(taken)) {
        const uint8_t* data = &buffers[link.offset];
        expected.back().insert(expected.back().end(), data, data + link.length);
        if ((link.flags & shm::kSendMore) == 0) expected.emplace_back();
      }
      expected.pop_back();
      ASSERT_EQ(ring->Reap(), 0U);
      ASSERT_EQ(Run(), expected);
      ASSERT_EQ(ring->Reap(), taken);
      links = links.subspan(taken);
    }
  }

  alignas(64) uint8_t wqes[kBlocks * 64] = {};
  alignas(64) uint8_t cqes[kBlocks][64] = {};
  Bytes buffers = Bytes(8192);
  uint32_t record[2] = {};
  uint32_t cq_record[2] = {};
  uint64_t doorbell = 0;
  uint16_t block = 0;
  uint32_t produced = 0;
  std::optional<SendRing> ring;
};

TEST(SendRing, InlinedWqeByteForByte) {
  Card card(false);
  ASSERT_EQ(card.ring->Post(Links{{0, 61, shm::kSendChecksums, 0}}), 1U);
  EXPECT_EQ(Bytes(card.wqes, card.wqes + 56),
            (Bytes{0,  0,  0,  0x0a, 0x12, 0x34, 0x56, 4, 0, 0,  0,    8,    0,    0,
                   0,  0,  0,  0,    0,    0,    0xc0, 0, 0, 0,  0,    0,    0,    0,
                   0,  18, 0,  1,    2,    3,    4,    5, 6, 7,  8,    9,    10,   11,
                   12, 13, 14, 15,   16,   17,   0,    0, 0, 43, 0xa1, 0xb2, 0xc3, 0xd4}));
}

TEST(SendRing, MultiPacketWqeEndsWhereTheOffloadsChange) {
  Card card(true);
  ASSERT_EQ(card.ring->Post(Links{{0, 60, 2, 0}, {64, 60, 2, 0}, {128, 60, 4, 0}}), 3U);
  EXPECT_EQ(Bytes(card.wqes, card.wqes + 8), (Bytes{0, 0, 0, 0x29, 0x12, 0x34, 0x56, 4}));
  EXPECT_EQ(card.wqes[20], 0x40);
  EXPECT_EQ(card.wqes[64 + 20], 0x80);
  EXPECT_EQ(be64toh(card.doorbell), 0x0000012912345603U);
}

TEST(SendRing, TwoTagsAreInlined) {
  Card card(false);
  std::memcpy(&card.buffers[12], "\x88\xa8\x00\x01\x81\x00", 6);
  card.ExpectSends(Chain(1, 60));
  EXPECT_EQ(card.wqes[29], 22);
}

class EitherFormat : public testing::TestWithParam<bool> {
 protected:
  Card card_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(SendRing, EitherFormat, testing::Bool());

TEST_P(EitherFormat, EveryChainLengthFromEveryBlock) {
  for (uint32_t links = 1; links <= shm::kMaxChainLinks; ++links) {
    for (uint32_t start = 0; start < kBlocks; ++start) {
      while (card_.block % kBlocks != start) ASSERT_NO_FATAL_FAILURE(card_.ExpectSends(Chain(1)));
      ASSERT_NO_FATAL_FAILURE(card_.ExpectSends(Chain(links)));
    }
  }
}

TEST_P(EitherFormat, MixedBatchesAcrossTheEnd) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    Links batch;
    for (uint32_t packets = 1 + random() % 40; packets > 0; --packets) {
      const uint32_t links = random() % 4 == 0 ? 2 + random() % 31 : 1;
      const uint32_t bytes = (18 + links - 1) / links + random() % 50;
      for (const auto& link : Chain(links, bytes, random() % 4000)) batch.push_back(link);
    }
    ASSERT_NO_FATAL_FAILURE(card_.ExpectSends(batch));
  }
}

TEST_P(EitherFormat, TheCqIndexGoesBeyond16BitsAndTheSendIndexDoesNot) {
  const Links one = Chain(1);
  for (int i = 0; i < 0x10005; ++i) ASSERT_NO_FATAL_FAILURE(card_.ExpectSends(one));
  EXPECT_EQ(be32toh(card_.cq_record[0]), 0x10005U);
  EXPECT_EQ(be32toh(card_.record[1]), 5U);
}

TEST_P(EitherFormat, AFullQueueTakesNothingAndRingsNothing) {
  while (card_.ring->Post(Chain(1)) == 1) ASSERT_LE(be32toh(card_.record[1]), kBlocks);
  card_.doorbell = 0;
  EXPECT_EQ(card_.ring->Post(Chain(1)), 0U);
  EXPECT_EQ(card_.doorbell, 0U);
}

TEST_P(EitherFormat, AnErrorStopsItUntilItIsCleared) {
  card_.ring->Post(Chain(1));
  card_.ring->Post(Chain(2));
  card_.Complete(0, 0);
  card_.Complete(0xd, 1);
  EXPECT_EQ(card_.ring->Reap(), 1U);
  EXPECT_TRUE(card_.ring->failed());
  EXPECT_EQ(card_.ring->Post(Chain(1)), 0U);
  card_.ring->Clear();
  card_.ExpectSends(Chain(3));
}

}  // namespace
}  // namespace nicd::mlx5
