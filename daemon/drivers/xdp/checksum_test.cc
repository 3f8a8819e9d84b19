#include "daemon/drivers/xdp/checksum.h"

#include <gtest/gtest.h>

#include "shm/send_ring.h"
#include "tests/support/frames.h"

namespace nicd::test {
namespace {

using xdp::FillChecksums;

TEST(Checksums, AgreeWithTheBuildersWhateverTheFieldsAndThePaddingHeld) {
  for (uint64_t number = 0; number < 800; ++number) {
    const bool ipv6 = number & 1, tcp = number & 2, tagged = number & 4;
    const FrameBuilder builder({.vlans = std::vector<uint16_t>(tagged, 7),
                                .dst = ipv6 ? "2001:db8::2" : "",
                                .protocol = tcp ? kTcp : kUdp});
    Frame right = builder.Numbered(number, LengthOf(number, 90, 9000));
    right.insert(right.end(), number % 3, 0x5a);
    Frame frame = right;
    frame[builder.header_bytes() - (tcp ? 4 : 2)] ^= 0x11;
    if (!ipv6) frame[tagged ? 28 : 24] ^= 0x22;
    FillChecksums(frame, shm::kSendChecksums);
    ASSERT_EQ(frame, right) << number;
  }
}

TEST(Checksums, EachFlagTouchesOnlyItsOwn) {
  const Frame right = FrameBuilder().Numbered(0, 100);
  for (const bool ip : {false, true}) {
    Frame frame = right;
    frame[24] ^= 1;
    frame[40] ^= 1;
    FillChecksums(frame, ip ? shm::kSendIpChecksum : shm::kSendL4Checksum);
    frame[ip ? 40 : 24] ^= 1;
    EXPECT_EQ(frame, right);
  }
}

TEST(Checksums, UdpNeverGetsZero) {
  Frame frame = FrameBuilder().With(Frame(2));
  frame[42] = frame[40];  // A payload that brings the sum to 0xffff.
  frame[43] = frame[41];
  FillChecksums(frame, shm::kSendChecksums);
  EXPECT_EQ(frame[40] << 8 | frame[41], 0xffff);
}

TEST(Checksums, FragmentsAndFramesCutShortAreLeftAlone) {
  std::vector<Frame> frames = {FrameBuilder({.fragment = Fragment::kFirst}).Numbered(0, 100)};
  for (const char* dst : {"192.0.2.2", "2001:db8::2"}) {
    const Frame whole = FrameBuilder({.dst = dst}).Numbered(0, 100);
    for (auto end = whole.begin() + 14; end != whole.end(); ++end) {
      frames.emplace_back(whole.begin(), end);
    }
  }
  for (const Frame& before : frames) {
    Frame frame = before;
    FillChecksums(frame, shm::kSendChecksums);
    EXPECT_EQ(frame, before);
  }
}

}  // namespace
}  // namespace nicd::test
