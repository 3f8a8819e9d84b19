#include "tools/nicctl/streams/merger.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/nicctl/capture/attach.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/stop.h"

namespace nicd::ctl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// For the daemon to hand over more of the backlog, after a stop.
constexpr std::chrono::seconds kBacklogPatience(2);

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(NICD_E_ARGUMENT, message.c_str());
}

// Checked here, so that a mistake shows before any wait for a flow.
nicd_protocol ProtocolOf(const StreamOptions& options) try {
  nicd_protocol protocol = GetProtocol(std::string(absl::StripAsciiWhitespace(options.protocol)));
  protocol.parts = options.parts;
  protocol.step = options.step;
  protocol.only_session = options.session.value_or(0);
  if (options.session) protocol.flags |= NICD_ONE_SESSION;
  if (options.require_checksum) protocol.flags |= NICD_REQUIRE_CHECKSUM;
  const Tracker check(protocol);
  return protocol;
} catch (const Error& error) {
  Refuse("--protocol " + options.protocol + ": " + error.what());
}

std::vector<Reader> AttachAll(const GlobalOptions& global, const StreamOptions& options) {
  const std::vector<std::string>& flows = options.flows;
  const std::vector<std::string>& subscriptions = options.capture.subscriptions;
  if (!subscriptions.empty() && subscriptions.size() != flows.size())
    Refuse("give --subscribe once for each FLOW, in the same order");
  for (const std::string& flow : flows) {
    if (subscriptions.empty() && std::ranges::count(flows, flow) > 1)
      Refuse("flow " + flow + " is named twice; each line needs a flow of its own");
  }
  std::vector<Reader> readers;
  for (size_t i = 0; i < flows.size(); ++i) {
    CaptureOptions one = options.capture;
    one.flow = flows[i];
    if (!subscriptions.empty()) one.subscriptions = {subscriptions[i]};
    const Reader& reader = readers.emplace_back(Attach(global, one));
    if (options.require_checksum && (reader.info().flags & NICD_VERIFIES_CHECKSUMS) == 0)
      Refuse("nothing verifies the checksums of flow " + one.flow +
             ", so leave out --require-checksum");
  }
  return readers;
}

uint64_t Accounted(const Reader& reader) {
  const nicd_totals totals = reader.totals();
  return totals.delivered + totals.lost + totals.passed_over;
}

// Packets that the reader has yet to release. Nothing if the daemon cannot say, as when it has
// gone.
std::optional<uint64_t> LagOf(const Reader& reader) try {
  return reader.counters().lag;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Merger::Merger(const GlobalOptions& global, const StreamOptions& options,
               const nicd_arbiter_options& arbiter_options)
    : options_(options),
      protocol_(ProtocolOf(options)),
      readers_(AttachAll(global, options)),
      arbiter_(protocol_, readers_, arbiter_options) {}

absl::Status Merger::Run(const Output& output) {
  CatchStopSignals(OnStop::kFinishOutput);
  std::cerr << Printable("listening on " + absl::StrJoin(options_.flows, " and ")) + "\n";
  const Clock::time_point start = Clock::now();
  const std::chrono::duration<double> duration(options_.capture.duration_seconds);
  while (is_wanted() && !StopRequested() && (duration == 0s || Clock::now() - start < duration)) {
    if (Step(output, 0s)) continue;
    status_ = output.flush();
    Step(output, kStopLatency);
  }
  Drain(output);
  arbiter_.Finish();
  while (is_wanted()) Step(output, 0s);

  for (size_t i = 0; i < readers_.size(); ++i) {
    if (readers_[i].info().state != NICD_STATE_ENDED) continue;
    const uint32_t reason = (*readers_[i].TryReceive().begin()).reason();
    if (reason == NICD_END_FLOW_REMOVED || reason == NICD_END_OF_INPUT) continue;
    status_.Update(absl::AbortedError(absl::StrCat(
        "flow ", options_.flows[i], " was cut short: ", nicd_last_error(readers_[i].get()))));
  }
  return status_;
}

// Returns whether there were any events.
bool Merger::Step(const Output& output, std::chrono::nanoseconds timeout) {
  const std::span<const nicd_event> events = arbiter_.Receive(timeout);
  for (const nicd_event& event : events) {
    if (!is_wanted()) break;
    status_ = output.write(event);
    written_ += event.kind == NICD_KIND_DATA;
  }
  return !events.empty();
}

// Takes what came before the stop, and little more, however fast the rings refill.
void Merger::Drain(const Output& output) {
  std::vector<uint64_t> due;
  for (const Reader& reader : readers_) {
    const nicd_info info = reader.info();
    due.push_back(Accounted(reader) +
                  LagOf(reader).value_or(uint64_t{info.ring_entries} * info.queues));
  }
  for (size_t i = 0; i < readers_.size(); ++i) {
    const Reader& reader = readers_[i];
    Clock::time_point progress = Clock::now();
    while (is_wanted() && Accounted(reader) < due[i] &&
           Clock::now() - progress < kBacklogPatience) {
      const uint64_t before = Accounted(reader);
      const bool had_events = Step(output, 0s);
      if (Accounted(reader) != before) {
        progress = Clock::now();
      } else if (!had_events) {
        if (LagOf(reader).value_or(0) == 0) break;
        Step(output, 1ms);
      }
    }
  }
}

bool Merger::is_wanted() const {
  return status_.ok() && !arbiter_.ended() &&
         (options_.capture.count == 0 || written_ < options_.capture.count);
}

}  // namespace nicd::ctl
