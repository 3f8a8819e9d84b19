// Frames that leave.
#include "tests/conformance/suite/conformance.h"

namespace nicd::test {
namespace {

TEST_P(Conformance, SentFramesLeaveWholeAndInOrderUpToTheLongestOffered) {
  if (!can_.sends) {
    EXPECT_THROW(nicd_.OpenSender(), client::Error);
    return;
  }
  client::Sender sender = nicd_.OpenSender();
  const size_t longest = sender.info().longest_frame;
  ASSERT_GE(longest, nicd_.Interface().mtu() + 14);
  for (const auto& [least, most] :
       {std::pair<size_t, size_t>(60, 200), {60, longest}, {longest, longest}}) {
    const std::vector<Frame> frames = Frames({}, 50, least, most);
    for (const Frame& frame : frames) sender.SendCopy(frame, 0, kPatience);
    sender.Flush(kPatience);
    EXPECT_TRUE(Same(nicd_.AwaitSent(frames.size()), frames)) << least << " to " << most;
  }
}

TEST_P(Conformance, SentFramesArePaddedWithZerosTo60Bytes) {
  if (!can_.sends) return;
  client::Sender sender = nicd_.OpenSender();
  std::vector<Frame> expected;
  for (const size_t length : {200, 14, 17, 42, 59}) {
    Frame& frame = expected.emplace_back(Frames({.ethertype = 0x88b5}, 1, 200, 200)[0]);
    frame.resize(length);
    sender.SendCopy(frame, 0, kPatience);
    frame.resize(std::max<size_t>(length, 60));
  }
  sender.Flush(kPatience);
  EXPECT_TRUE(Same(nicd_.AwaitSent(expected.size()), expected));
}

TEST_P(Conformance, ChecksumsAreFilledInWhereAsked) {
  if (!can_.sends) return;
  client::Sender sender = nicd_.OpenSender();
  struct Case {
    Headers headers;
    std::vector<size_t> checksums_at;
  };
  std::vector<Frame> expected;
  for (const Case& one : {Case{{}, {24, 40}},
                          {{.protocol = kTcp}, {24, 50}},
                          {{.dst = "2001:db8::2"}, {60}},
                          {{.dst = "2001:db8::2", .protocol = kTcp}, {70}}}) {
    for (Frame frame : Frames(one.headers, 3, 101, 1500)) {
      expected.push_back(frame);
      for (const size_t at : one.checksums_at) frame[at] = frame[at + 1] = 0;
      sender.SendCopy(frame, client::Sender::kChecksums, kPatience);
      sender.SendCopy(expected.emplace_back(frame), 0, kPatience);
    }
  }
  sender.Flush(kPatience);
  EXPECT_TRUE(Same(nicd_.AwaitSent(expected.size()), expected));
}

}  // namespace
}  // namespace nicd::test
