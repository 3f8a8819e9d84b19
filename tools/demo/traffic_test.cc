#include "tools/demo/traffic.h"

#include <gtest/gtest.h>

namespace nicd::demo {
namespace {

using enum Verifier::Verdict;

TEST(Verifier, JoinsAnywhereAndFollowsTheRepeat) {
  Verifier verifier;
  EXPECT_EQ(verifier.Check(MakeFrame(kFrames - 1)), kGood);
  EXPECT_EQ(verifier.Check(MakeFrame(0)), kGood);
  EXPECT_EQ(verifier.Check(MakeFrame(0)), kWrongOrder);
  EXPECT_EQ(verifier.Check(MakeFrame(2)), kWrongOrder);
  verifier.Skip(kFrames + 1);
  EXPECT_EQ(verifier.Check(MakeFrame(2)), kGood);
}

TEST(Verifier, NoticesAnyChangedOrMissingByte) {
  Verifier verifier;
  std::vector<uint8_t> frame = MakeFrame(7);
  for (size_t i = 0; i < frame.size(); ++i) {
    frame[i] ^= 1;
    ASSERT_EQ(verifier.Check(frame), kWrongBytes) << i;
    frame[i] ^= 1;
    ASSERT_EQ(verifier.Check(std::span(frame).first(i)), kWrongBytes) << i;
  }
  EXPECT_EQ(verifier.Check(MakeFrame(7, kPort + 1)), kWrongBytes);
}

}  // namespace
}  // namespace nicd::demo
