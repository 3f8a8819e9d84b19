// What tests of drivers send, and how they compare what arrives.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/nicd.pb.h"
#include "shm/descriptor.h"
#include "tests/support/frames.h"

namespace nicd::test {

struct Gap {
  shm::GapReason reason;
  uint64_t lost;
  size_t packets_before;

  bool operator==(const Gap&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Gap& gap) {
    return out << gap.lost << " lost for reason " << static_cast<int>(gap.reason) << " after "
               << gap.packets_before;
  }
};

// The value, or an exception with the status, which fails the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Merges protobuf's text format, in which tests write flows and rules.
void ParseInto(const std::string& text, google::protobuf::Message* message);

// A rule, and a flow with that rule alone.
std::string UdpRule(uint32_t port);
std::string UdpFlow(uint32_t port);

// `count` numbered frames, no two of which are alike within a process.
std::vector<Frame> Frames(const Headers& headers, size_t count, size_t least = 100,
                          size_t most = 300);

// On failure these name the first frame that differs, and the message that there was.
testing::AssertionResult Same(const std::vector<Frame>& got, const std::vector<Frame>& expected);
testing::AssertionResult Says(absl::string_view message, absl::string_view words);

template <typename T>
testing::AssertionResult Says(const absl::StatusOr<T>& result, absl::string_view words) {
  return Says(result.status().message(), words);
}

}  // namespace nicd::test
