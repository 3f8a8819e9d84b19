// nicd::Sender, through the real daemon on the model of a card.
#include <nicd/streams.hpp>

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

TEST_F(SenderTest, PayloadsGoToAGroupInAFewLines) {
  const nicd_send_options options = {.ring_entries = 64, .run_dir = run_dir_.c_str()};
  for (const auto& [source, group] :
       {std::pair{"192.0.2.1", "239.1.2.3"}, {"2001:db8::1", "ff0e::1"}}) {
    const bool ipv6 = group[0] == 'f';
    UdpSender out(name_, source, ipv6 ? "[ff0e::1]:12345" : " 239.1.2.3:12345\n",
                  nicd_pace{.bits_per_second = 1e9}, "", options);
    const Frame payload(100, 7);
    for (int i = 0; i < 300; ++i) out.Send(payload);
    EXPECT_THROW(out.Send(Frame(20000)), client::Error);
    out.Flush();
    const std::vector<Frame> sent = nicd_.model().TakeSent();
    const Frame wanted =
        FrameBuilder({.src = source, .dst = group, .src_port = 12345}).With(payload);
    ASSERT_EQ(sent.size(), 300);
    // The source's MAC and IPv4's identification are the builder's choice.
    EXPECT_TRUE(std::ranges::equal(Bytes(sent[299]).first(6), Bytes(wanted).first(6)));
    EXPECT_TRUE(std::ranges::equal(Bytes(sent[299]).subspan(26), Bytes(wanted).subspan(26)));
  }
  for (const char* destination : {"239.1.2.3", "239.1.2.3:65536", "192.0.2.2:5", "[ff0e::1]:5", ""})
    EXPECT_THROW(UdpSender(name_, "192.0.2.1", destination, {}, "", options), client::Error)
        << destination;
}

TEST_F(SenderTest, APacedSendTakesWholePacketsThatAreDue) {
  const client::Pacer pacer({.packets_per_second = 1e-3});
  const std::span<uint8_t> buffer = sender_.Allocate(120);
  const nicd_link links[] = {
      {&buffer[0], 30, NICD_SEND_MORE}, {&buffer[30], 30}, {&buffer[60], 60}};
  EXPECT_EQ(nicd_send_paced(sender_.get(), pacer.get(), links, 3, 0), 2);
  EXPECT_EQ(nicd_send_paced(sender_.get(), pacer.get(), links + 2, 1, 0), NICD_E_TIMEOUT);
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
