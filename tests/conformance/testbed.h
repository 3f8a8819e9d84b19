// The daemon's registry and one poller on a rig, stepped by the test's thread.
#pragma once

#include <gtest/gtest.h>

#include <list>
#include <memory>
#include <string>

#include "daemon/control/registry.h"
#include "tests/conformance/rig.h"
#include "tests/conformance/tap.h"

namespace nicd::test {

// Flows and rules are written in protobuf's text format. A flow's pool is 1 MiB, for two readers,
// unless it says otherwise.
class Testbed {
 public:
  explicit Testbed(Rig& rig);

  absl::StatusOr<v1::Interface> AddInterface();
  absl::StatusOr<v1::Flow> AddFlow(const std::string& name, const std::string& spec);
  void RemoveFlow(const std::string& name);
  absl::StatusOr<uint32_t> AddRule(const std::string& flow, const std::string& rule);  // Its id.
  void RemoveRule(const std::string& flow, uint32_t id);

  Tap& Attach(const std::string& flow, uint32_t queue = 0,
              uint32_t ring_entries = shm::kMinRingEntries);
  // AddFlow, which must succeed, then Attach.
  Tap& Open(const std::string& name, const std::string& spec);

  // Offers the frames, and returns once the readers have seen all that will come of them.
  void Send(std::span<const Frame> frames);
  void Settle();

  Flow& FlowNamed(const std::string& name) { return *Must(registry_.FindFlow(name)); }
  v1::QueueStats QueueStats(const std::string& flow) { return FlowNamed(flow).Stats().queues(0); }
  v1::Stats Stats() { return Must(registry_.GetStats({})); }
  Registry& registry() { return registry_; }
  EventLoop& loop() { return *loop_; }
  PollerSet& pollers() { return pollers_; }

 private:
  Rig& rig_;
  std::unique_ptr<EventLoop> loop_;
  PollerSet pollers_;
  Registry registry_;
  std::list<Tap> taps_;
  Nanos now_ = Now();
};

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
