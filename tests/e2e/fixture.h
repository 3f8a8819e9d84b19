// What most tests here share: nicd on the model, and numbered traffic to UDP port 12345.
#pragma once

#include <unistd.h>

#include "tests/support/daemon.h"
#include "tests/support/frames.h"
#include "tests/support/reader/reader.h"

namespace nicd::test {

inline constexpr char kFlow[] = "udp-12345";

// Frames `first` to `first + count - 1` of a stream.
inline std::vector<Frame> Stream(uint64_t first, size_t count, const Headers& headers = {},
                                 size_t least = 80, size_t most = 1514) {
  const FrameBuilder builder(headers);
  std::vector<Frame> frames;
  for (uint64_t number = first; number < first + count; ++number) {
    frames.push_back(builder.Numbered(number, LengthOf(number, least, most)));
  }
  return frames;
}

// For --cores.
inline std::optional<std::string> TwoCores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  Args cores;
  for (int core = 0; core < CPU_SETSIZE && cores.size() < 2; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(std::to_string(core));
  }
  return cores.size() == 2 ? std::optional(cores[0] + "," + cores[1]) : std::nullopt;
}

class EndToEnd : public testing::Test {
 protected:
  explicit EndToEnd(DaemonOptions options = {}) : nicd_(std::move(options)) {}

  v1::Flow AddFlow(const Args& flags = {}) {
    return nicd_.AddFlow(Join({"--udp", "12345"}, flags));
  }

  void Offer(const std::vector<Frame>& frames) {
    EXPECT_EQ(nicd_.model().ReceiveLossless(frames), frames.size()) << "the card ran dry";
  }

  // Sends the stream's next frames.
  void Send(size_t count) { Offer(Stream(std::exchange(sent_, sent_ + count), count)); }

  // Sends them no faster than `reader` takes them, so that it must lose none.
  testing::AssertionResult SendTo(Reader& reader, size_t count) {
    for (const uint64_t end = sent_ + count; sent_ < end;) {
      Send(std::min<uint64_t>(200, end - sent_));
      if (auto result = reader.AccountsFor(sent_); !result) return result;
    }
    return testing::AssertionSuccess();
  }

  bool NoReaders() {
    return WaitUntil([this] { return nicd_.Queue(kFlow).readers().empty(); });
  }

  Daemon nicd_;
  uint64_t sent_ = 0;
};

}  // namespace nicd::test
