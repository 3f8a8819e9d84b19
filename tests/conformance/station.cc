#include "tests/conformance/station.h"

namespace nicd::test {
namespace {

// A wire does not push back, so a burst must fit what a flow has posted, in every receive mode.
constexpr size_t kFramesAtOnce = 60;
constexpr size_t kBytesAtOnce = 128 << 10;

// Long enough for a guest's kernel to bring a failed card back.
constexpr Patience kLongPatience = std::chrono::seconds(90);

// Packets that the card has matched and the poller has not yet seen.
uint64_t Outstanding(const v1::FlowStats& flow) {
  uint64_t seen = flow.received_packets();
  for (const v1::QueueStats& queue : flow.queues()) seen += queue.dropped_error_packets();
  return flow.matched_packets() - std::min(seen, flow.matched_packets());
}

}  // namespace

Station::Station(Rig& rig) : rig_(rig), daemon_(rig.HowToStart()), api_(daemon_.run_dir()) {
  rig_.Started(daemon_);
  v1::AddInterfaceRequest request;
  *request.mutable_spec() = rig_.Interface();
  const v1::Interface interface = Must(api_.Call(request));
  interface_ = interface.name();
  can_ = rig_.abilities(interface);
}

absl::StatusOr<v1::Flow> Station::AddFlow(const std::string& name, const std::string& spec) {
  v1::AddFlowRequest request;
  request.mutable_spec()->set_name(name);
  request.mutable_spec()->set_interface(interface_);
  request.mutable_spec()->set_buffer_bytes(4 << 20);
  request.mutable_spec()->set_readers(2);
  request.mutable_spec()->set_compress(can_.compress);
  ParseInto(spec, request.mutable_spec());
  return api_.Call(request);
}

void Station::RemoveFlow(const std::string& name) {
  v1::RemoveFlowRequest request;
  request.set_name(name);
  Must(api_.Call(request));
  written_off_.erase(name);
}

absl::StatusOr<uint32_t> Station::AddRule(const std::string& flow, const std::string& rule) {
  v1::AddRulesRequest request;
  request.set_flow(flow);
  ParseInto(rule, request.add_rules());
  const absl::StatusOr<v1::AddRulesResponse> response = api_.Call(request);
  if (!response.ok()) return response.status();
  return response->rules(0).id();
}

void Station::RemoveRule(const std::string& flow, uint32_t id) {
  v1::RemoveRulesRequest request;
  request.set_flow(flow);
  request.add_ids(id);
  Must(api_.Call(request));
}

v1::Flow Station::Flow(const std::string& name) {
  v1::ListFlowsRequest request;
  request.set_name(name);
  return Must(api_.Call(request)).flows(0);
}

v1::FlowStats Station::FlowStats(const std::string& name) {
  v1::GetStatsRequest request;
  request.set_flow(name);
  return Must(api_.Call(request)).flows(0);
}

Tap& Station::Attach(const std::string& flow, client::ReaderOptions options) {
  options.run_dir = daemon_.run_dir();
  options.queue = options.queue.value_or(0);
  options.ring_entries = std::max(options.ring_entries, 1024U);
  options.reconnect = false;
  options.attach_timeout = kPatience;
  return taps_.emplace_back(flow, options);
}

Tap& Station::Open(const std::string& name, const std::string& spec) {
  Must(AddFlow(name, spec));
  return Attach(name);
}

client::Sender Station::OpenSender() const {
  const std::string run_dir = daemon_.run_dir();
  return client::Sender(interface_, {.run_dir = run_dir.c_str()});
}

void Station::Send(std::span<const Frame> frames) {
  while (!frames.empty()) {
    size_t count = 0;
    for (size_t bytes = 0;
         count < std::min(frames.size(), kFramesAtOnce) && bytes < kBytesAtOnce;) {
      bytes += frames[count++].size();
    }
    rig_.Offer(frames.first(count));
    frames = frames.subspan(count);
    Settle();
  }
}

// Where the card does not count, the poller has caught up once it has gone to sleep, woken, and
// gone to sleep again: the first sleep may have begun before the frames came.
void Station::Settle() {
  std::optional<uint64_t> sleeps;
  const auto settled = [&] {
    const v1::Stats stats = Stats();
    if (can_.card_counts) {
      return std::ranges::all_of(stats.flows(), [this](const v1::FlowStats& flow) {
        return Outstanding(flow) <= written_off_[flow.name()];
      });
    }
    sleeps = sleeps.value_or(stats.pollers(0).sleeps());
    return stats.pollers(0).sleeps() >= *sleeps + 2;
  };
  if (!WaitUntil(settled))
    throw std::runtime_error("packets are missing: " + Stats().DebugString());
  for (Tap& tap : taps_) tap.Drain();
}

void Station::WriteOffLosses() {
  const v1::Stats stats = Stats();
  for (const v1::FlowStats& flow : stats.flows()) written_off_[flow.name()] = Outstanding(flow);
}

void Station::Await(const char* what, const std::function<bool()>& condition) {
  const auto holds = [&] {
    for (Tap& tap : taps_) tap.Drain();
    return condition();
  };
  if (!WaitUntil(holds, kLongPatience)) throw std::runtime_error(std::string("gave up on ") + what);
}

std::vector<Frame> Station::AwaitSent(size_t count) {
  std::vector<Frame> sent;
  static_cast<void>(WaitUntil([&] {
    std::ranges::move(rig_.TakeSent(), std::back_inserter(sent));
    return sent.size() >= count;
  }));
  return sent;
}

}  // namespace nicd::test
