#include "tests/support/checks.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"

namespace nicd::test {

void ParseInto(const std::string& text, google::protobuf::Message* message) {
  if (!google::protobuf::TextFormat::MergeFromString(text, message)) {
    throw std::invalid_argument(text);
  }
}

std::string UdpRule(uint32_t port) {
  return absl::StrCat("protocol: 'udp' dst_ports {first: ", port, "}");
}

std::string UdpFlow(uint32_t port) { return absl::StrCat("rules {", UdpRule(port), "} "); }

std::vector<Frame> Frames(const Headers& headers, size_t count, size_t least, size_t most) {
  static uint64_t number = 0;
  const FrameBuilder builder(headers);
  std::vector<Frame> frames;
  for (size_t i = 0; i < count; ++i)
    frames.push_back(builder.Numbered(++number, LengthOf(i, least, most)));
  return frames;
}

testing::AssertionResult Same(const std::vector<Frame>& got, const std::vector<Frame>& expected) {
  if (got == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << got.size() << " frames came for " << expected.size() << " expected; they differ from "
         << std::ranges::mismatch(got, expected).in1 - got.begin() << " on";
}

testing::AssertionResult Says(absl::string_view message, absl::string_view words) {
  if (absl::StrContains(message, words)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the message is \"" << message << "\"";
}

}  // namespace nicd::test
