// The daemon's control plane and one poller on the model, stepped by the test's thread.
#pragma once

#include <gtest/gtest.h>

#include <list>
#include <memory>
#include <string>

#include "daemon/tests/driver/model_rig.h"
#include "daemon/tests/driver/tap.h"
#include "daemon/tests/stepped.h"
#include "tests/support/files.h"

namespace nicd::test {

// Flows and rules are written in protobuf's text format. A flow's pool is 1 MiB, for two readers,
// unless it says otherwise.
class Testbed {
 public:
  explicit Testbed(ModelRig& rig);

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

  Flow& FlowNamed(const std::string& name) { return nicd_.FlowNamed(name); }
  v1::Flow Describe(const std::string& flow) {
    return Must(api().views().ListFlows(flow)).flows(0);
  }
  v1::FlowStats Stats(const std::string& flow) { return Must(api().views().Stats(flow)).flows(0); }
  v1::QueueStats QueueStats(const std::string& flow) { return Stats(flow).queues(0); }
  v1::Interface Interface() { return Must(api().views().ListInterfaces()).interfaces(0); }
  v1::Stats Stats() { return Must(api().views().Stats()); }
  Api& api() { return nicd_.api(); }
  EventLoop& loop() { return nicd_.loop(); }
  PollerSet& pollers() { return nicd_.pollers(); }

 private:
  ModelRig& rig_;
  TempDir state_;
  Stepped nicd_{state_.path()};
  std::list<Tap> taps_;
  Nanos now_ = Now();
};

// A daemon with the model's port added.
struct OnModel {
  explicit OnModel(const ModelSetup& setup = {}) : rig(setup) { Must(bed.AddInterface()); }

  ModelRig rig;
  nicsim::Embedded& sim = rig.sim;
  Testbed bed{rig};
};

}  // namespace nicd::test
