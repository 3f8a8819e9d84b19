#include "daemon/tests/driver/testbed.h"

#include "daemon/util/log.h"

namespace nicd::test {
namespace {

// Few enough for the smallest ring, even in chains.
constexpr size_t kFramesAtOnce = 150;

}  // namespace

Testbed::Testbed(ModelRig& rig) : rig_(rig) {
  [[maybe_unused]] static const bool quiet = (log::Configure(log::Level::kError), true);
}

absl::StatusOr<v1::Interface> Testbed::AddInterface() {
  v1::AddInterfaceRequest request;
  *request.mutable_spec() = rig_.Interface();
  return api().Call(request);
}

absl::StatusOr<v1::Flow> Testbed::AddFlow(const std::string& name, const std::string& spec) {
  v1::AddFlowRequest request;
  request.mutable_spec()->set_name(name);
  request.mutable_spec()->set_buffer_bytes(1 << 20);
  request.mutable_spec()->set_readers(2);
  request.mutable_spec()->set_compress(rig_.compress());
  ParseInto(spec, request.mutable_spec());
  return api().Call(request);
}

void Testbed::RemoveFlow(const std::string& name) {
  v1::RemoveFlowRequest request;
  request.set_name(name);
  Must(api().Call(request));
}

absl::StatusOr<uint32_t> Testbed::AddRule(const std::string& flow, const std::string& rule) {
  v1::AddRulesRequest request;
  request.set_flow(flow);
  ParseInto(rule, request.add_rules());
  NICD_ASSIGN_OR_RETURN(const v1::AddRulesResponse response, api().Call(request));
  return response.rules(0).id();
}

void Testbed::RemoveRule(const std::string& flow, uint32_t id) {
  v1::RemoveRulesRequest request;
  request.set_flow(flow);
  request.add_ids(id);
  Must(api().Call(request));
}

Tap& Testbed::Attach(const std::string& flow, uint32_t queue, uint32_t ring_entries) {
  return taps_.emplace_back(FlowNamed(flow), queue, ring_entries);
}

Tap& Testbed::Open(const std::string& name, const std::string& spec) {
  Must(AddFlow(name, spec));
  return Attach(name);
}

void Testbed::Send(std::span<const Frame> frames) {
  for (int refusals = 0; !frames.empty();) {
    const size_t taken = rig_.Offer(frames.first(std::min(frames.size(), kFramesAtOnce)));
    refusals = taken == 0 ? refusals + 1 : 0;
    if (refusals == 3) throw std::runtime_error("the driver has stopped taking frames");
    frames = frames.subspan(taken);
    Settle();
  }
}

void Testbed::Settle() {
  Poller& poller = *pollers().all().front();
  // An idle pass visits only some of the idle queues, and a repair takes turns of its own.
  const uint32_t quiet_enough = poller.queues() / 8 + 4;
  for (uint32_t quiet = 0; quiet < quiet_enough;) {
    rig_.sim.Step();
    loop().Step(0, /*skip=*/kSecond);
    quiet = poller.Step(now_ += 20 * kMillisecond) ? 0 : quiet + 1;
    for (Tap& tap : taps_) tap.Drain();
  }
}

}  // namespace nicd::test
