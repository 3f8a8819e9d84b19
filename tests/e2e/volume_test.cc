// Enough traffic to pass the end of the pool, the card's queues and the readers' rings many times.
#include "tests/e2e/fixture.h"

namespace nicd::test {
namespace {

class Volume : public EndToEnd {
 protected:
  static constexpr uint64_t kFrames = 1'000'000;
  static constexpr uint64_t kBatch = 250;
  static constexpr uint64_t kInFlight = 1500;  // Far less than a default quota or ring holds.

  // Every length comes once, and then one frame in eight may be long.
  static size_t Length(uint64_t number) {
    if (number <= 9018 - 60) return 60 + number * 1000 % (9018 - 60 + 1);
    return LengthOf(number, 60, number % 8 == 0 ? 9018 : 400);
  }

  std::vector<Frame> NextBatch() {
    std::vector<Frame> batch;
    for (uint64_t i = 0; i < kBatch; ++i, ++sent_) {
      const Frame& frame = batch.emplace_back(ours_.Numbered(sent_, Length(sent_)));
      headers_ += HeaderDigest(Bytes(frame).first(ours_.header_bytes()));
      if (sent_ % 100 == 0) batch.push_back(others_.Numbered(sent_, 100));
    }
    return batch;
  }

  void SendAMillion(const Args& flags) {
    AddFlow(flags);
    Reader first(nicd_.Client(), kFlow);
    Reader second(nicd_.Client(), kFlow,
                  {.attach = {.size = sizeof(nicd_options), .ring_entries = 4096}});
    const auto slowest = [&] {
      return std::min<uint64_t>(first.tally().accounted, second.tally().accounted);
    };
    while (sent_ < kFrames && !HasFailure()) {
      ASSERT_TRUE(WaitUntil([&] { return slowest() + kInFlight >= sent_ + kBatch; })) << sent_;
      Offer(NextBatch());
    }
    for (Reader* reader : {&first, &second}) {
      EXPECT_TRUE(reader->Receives(kFrames));
      EXPECT_EQ(reader->tally().headers, headers_);
    }
    const v1::QueueStats queue = nicd_.Queue(kFlow);
    EXPECT_EQ(queue.received_packets(), kFrames);
    EXPECT_GT(queue.received_bytes(), 4 * queue.total_blocks() * queue.block_bytes());
    EXPECT_GT(kFrames, 2 * queue.readers(0).ring_entries());
    EXPECT_EQ(nicd_.model().GetStats().to_kernel, kFrames / 100);
    EXPECT_GT(nicd_.model().GetStats().fillers, 0);
  }

 private:
  const FrameBuilder ours_;
  const FrameBuilder others_{{.dst_port = 12344}};
  uint64_t headers_ = 0;
};

TEST_F(Volume, AMillionFramesArriveIntactAndInOrder) {
  SendAMillion({});
  EXPECT_EQ(nicd_.model().GetStats().compressed, 0);
}

TEST_F(Volume, AMillionCompressedFramesArriveIntactAndInOrder) {
  SendAMillion({"--compress"});
  EXPECT_GT(nicd_.model().GetStats().compressed, kFrames / 2);
}

}  // namespace
}  // namespace nicd::test
