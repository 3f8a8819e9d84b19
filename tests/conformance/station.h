// The shipped daemon on a rig, driven as a user would: through its API and libnicd.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <nicd/send.hpp>

#include "tests/conformance/rig.h"
#include "tests/conformance/tap.h"
#include "tests/support/api.h"

namespace nicd::test {

// Flows and rules are written in protobuf's text format. A flow's pool is 4 MiB, for two readers,
// unless it says otherwise.
class Station {
 public:
  // Adds the rig's interface.
  explicit Station(Rig& rig);

  absl::StatusOr<v1::Flow> AddFlow(const std::string& name, const std::string& spec);
  void RemoveFlow(const std::string& name);
  absl::StatusOr<uint32_t> AddRule(const std::string& flow, const std::string& rule);  // Its id.
  void RemoveRule(const std::string& flow, uint32_t id);

  // By default it reads queue 0, through the smallest ring.
  Tap& Attach(const std::string& flow, client::ReaderOptions options = {});
  // AddFlow, which must succeed, then Attach.
  Tap& Open(const std::string& name, const std::string& spec);
  client::Sender OpenSender() const;

  // Offers the frames, and returns once the readers have seen all that will come of them.
  void Send(std::span<const Frame> frames);
  void Settle();

  // After a fault: Settle is not to wait for the packets that it cost.
  void WriteOffLosses();

  // Drains the readers until the condition holds, and fails the test if it never does.
  void Await(const char* what, const std::function<bool()>& condition);

  // The next frames to leave the interface.
  std::vector<Frame> AwaitSent(size_t count);

  v1::Interface Interface() { return Must(api_.Call(v1::ListInterfacesRequest())).interfaces(0); }
  v1::Flow Flow(const std::string& name);
  v1::Stats Stats() { return Must(api_.Call(v1::GetStatsRequest())); }
  v1::FlowStats FlowStats(const std::string& name);
  v1::QueueStats QueueStats(const std::string& flow) { return FlowStats(flow).queues(0); }

  const Abilities& can() const { return can_; }
  Daemon& daemon() { return daemon_; }
  Api& api() { return api_; }

 private:
  Rig& rig_;
  Daemon daemon_;
  Api api_;
  std::string interface_;
  Abilities can_;
  std::list<Tap> taps_;
  std::map<std::string, uint64_t> written_off_;
};

}  // namespace nicd::test
