// nicd::Sender, through the real daemon on the model of a card.
#include <nicd/send.hpp>

#include "tests/support/daemon.h"
#include "tests/support/frames.h"

namespace nicd::test {
namespace {

class SenderTest : public testing::Test {
 protected:
  Daemon nicd_;
  const std::string run_dir_ = nicd_.run_dir();
  const std::string name_ =
      nicd_
          .Call<v1::Interface>(
              {"add-interface", "mlx5_0", "--allow-send-user", std::to_string(getuid())})
          .name();
  client::Sender sender_{
      name_, {.ring_entries = 64, .run_dir = run_dir_.c_str(), .buffer_bytes = 64 << 10}};
};

TEST_F(SenderTest, WaitsForRoomAndKeepsOrder) {
  std::vector<Frame> frames;
  for (uint64_t i = 0; i < 1000; ++i) {
    frames.push_back(FrameBuilder().Numbered(i, LengthOf(i, 60, i < 500 ? 100 : 1514)));
    sender_.SendCopy(frames.back(), 0, kPatience);
  }
  sender_.Flush(kPatience);
  EXPECT_EQ(sender_.completed(), frames.size());
  EXPECT_EQ(sender_.outcome(999), NICD_SENT);
  EXPECT_TRUE(nicd_.model().TakeSent() == frames);
}

TEST_F(SenderTest, BuildsADatagramInPlace) {
  const nicd_udp_headers headers = {.destination_mac = {2, 0, 0, 0, 0, 2},
                                    .source_mac = {2, 0, 0, 0, 0, 1},
                                    .ip_version = 4,
                                    .source = {192, 0, 2, 1},
                                    .destination = {192, 0, 2, 2},
                                    .source_port = 40000,
                                    .destination_port = 12345};
  const std::span<uint8_t> buffer = sender_.Allocate(142);
  EXPECT_THROW(BuildUdp(headers, 101, buffer), client::Error);
  FillNumbered(BuildUdp(headers, 100, buffer), 7);
  const nicd_link links[] = {
      client::Sender::Link(buffer.first(50), client::Sender::kChecksums | NICD_SEND_MORE),
      client::Sender::Link(buffer.subspan(50))};
  sender_.Send(links, kPatience);
  sender_.Flush(kPatience);
  const std::vector<Frame> sent = nicd_.model().TakeSent();
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_EQ(InternetChecksum(Bytes(sent[0]).subspan(14, 20)), 0);
  EXPECT_EQ(Bytes(sent[0]).size(), 142U);
  EXPECT_TRUE(std::ranges::equal(Bytes(sent[0]).subspan(26),
                                 Bytes(FrameBuilder().Numbered(7, 142)).subspan(26)));
}

TEST_F(SenderTest, AllBuffersAreFreedThoughTheFirstIsSentAgainLast) {
  std::vector<nicd_link> links;
  for (int i = 0; i < 64; ++i) {
    const std::span<uint8_t> buffer = sender_.Allocate(1024);
    std::ranges::copy(FrameBuilder().Numbered(i, 1024), buffer.begin());
    if (i % 2 != 0) links.push_back(client::Sender::Link(buffer));
  }
  links.push_back(links.front());
  sender_.Send(links, kPatience);
  sender_.Flush(kPatience);
  EXPECT_NE(nicd_sender_alloc(sender_.get(), 64 << 10), nullptr);
}

TEST_F(SenderTest, MistakesThrow) {
  EXPECT_THROW(client::Sender("absent", {.run_dir = run_dir_.c_str()}), client::Error);
  EXPECT_THROW(sender_.SendCopy(Frame(13)), client::Error);
  EXPECT_THROW(sender_.SendCopy(Frame(8 << 20)), client::Error);
  EXPECT_EQ(sender_.info().taken, 0U);
}

}  // namespace
}  // namespace nicd::test
