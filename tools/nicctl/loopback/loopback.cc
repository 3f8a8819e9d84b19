#include "tools/nicctl/loopback/loopback.h"

#include <algorithm>
#include <iostream>

#include "base/status.h"
#include "proto/nicd.pb.h"
#include "tools/nicctl/control.h"
#include "tools/nicctl/loopback/inbox.h"
#include "tools/nicctl/loopback/pattern.h"
#include "tools/nicctl/loopback/temporary_flow.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/send/outbox.h"
#include "tools/nicctl/stop.h"

namespace nicd::ctl {
namespace {

using Clock = std::chrono::steady_clock;

// Frames on their way at once: so few that no ring or pool between the two ends can overflow.
constexpr uint64_t kWindow = 16;
constexpr uint32_t kEthernetHeaderBytes = 14;

absl::StatusOr<v1::Interface> FindInterface(const GlobalOptions& global, const std::string& name) {
  v1::ListInterfacesResponse list;
  NICD_RETURN_IF_ERROR(Call(global, v1::ListInterfacesRequest(), list));
  for (const v1::Interface& interface : list.interfaces()) {
    if (interface.name() == name) return interface;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no interface ", name, "; add it with nicctl add-interface"));
}

// An interface that the test can use.
absl::StatusOr<v1::Interface> FindEnd(const GlobalOptions& global, const std::string& name,
                                      uint32_t size) {
  NICD_ASSIGN_OR_RETURN(v1::Interface port, FindInterface(global, name));
  if (port.has_mtu() && size > port.mtu() + kEthernetHeaderBytes) {
    return Invalid("the MTU of ", name, " allows frames of ", port.mtu() + kEthernetHeaderBytes,
                   " bytes; use a smaller --size, or raise the MTU");
  }
  return port;
}

PortAddresses AddressesOf(const v1::Interface& port) {
  return {port.mac(), {port.addresses().begin(), port.addresses().end()}};
}

class Trial {
 public:
  Trial(const GlobalOptions& global, const LoopbackOptions& options,
        const nicd_udp_headers& headers, Outbox& outbox, Inbox& inbox)
      : global_(global),
        options_(options),
        headers_(headers),
        pattern_(headers, options.size, Clock::now().time_since_epoch().count()),
        outbox_(outbox),
        inbox_(inbox) {}

  absl::Status Run() {
    const std::chrono::seconds patience(options_.timeout_seconds);
    for (Clock::time_point progress = Clock::now(); intact_ < options_.count;) {
      if (StopRequested()) return absl::CancelledError("interrupted");
      for (; queued_ < std::min(options_.count, intact_ + kWindow); ++queued_) {
        NICD_RETURN_IF_ERROR(
            outbox_.Send(pattern_.ToSend(queued_), NICD_SEND_IP_CHECKSUM | NICD_SEND_L4_CHECKSUM));
      }
      NICD_ASSIGN_OR_RETURN(const auto frames, inbox_.Receive(kStopLatency));
      for (const TestPattern::Frame& frame : frames) NICD_RETURN_IF_ERROR(Check(frame));
      if (!frames.empty()) progress = Clock::now();
      if (Clock::now() - progress >= patience) return TimedOut();
    }
    return outbox_.Drain();
  }

  std::string Summary() const {
    return Printable(absl::StrCat(
        options_.tx, " (", AddressText(headers_, headers_.source), ") to ", options_.rx, " (",
        AddressText(headers_, headers_.destination), ")",
        options_.gpu ? absl::StrCat(", into GPU ", *options_.gpu) : "", ": ", intact_, " of ",
        options_.count, " frames of ", options_.size, " bytes arrived intact"));
  }

  std::string JsonSummary(const absl::Status& status) const {
    return absl::StrCat(
        "{\"tx\":", JsonString(options_.tx), ",\"rx\":", JsonString(options_.rx),
        ",\"source\":", JsonString(AddressText(headers_, headers_.source)),
        ",\"destination\":", JsonString(AddressText(headers_, headers_.destination)),
        ",\"udp_port\":", headers_.destination_port,
        ",\"gpu\":", options_.gpu ? absl::StrCat(*options_.gpu) : "null",
        ",\"frame_bytes\":", options_.size, ",\"sent_packets\":", outbox_.sent(),
        ",\"intact_packets\":", intact_, ",\"passed\":", status.ok() ? "true" : "false",
        ",\"error\":", status.ok() ? "null" : JsonString(std::string(status.message())), "}");
  }

 private:
  absl::Status Check(const TestPattern::Frame& frame) {
    const std::optional<std::string> difference = pattern_.Difference(intact_, frame);
    if (!difference) {
      ++intact_;
      return absl::OkStatus();
    }
    for (uint64_t other = intact_ - std::min(intact_, kWindow); other < queued_; ++other) {
      if (frame != pattern_.Expected(other)) continue;
      return absl::DataLossError(
          other < intact_
              ? absl::StrCat("frame ", other, " arrived twice")
              : absl::StrCat("frame ", intact_, " was lost or overtaken: frame ", other, " came"));
    }
    return absl::DataLossError(*difference);
  }

  absl::Status TimedOut() const {
    std::string text = absl::StrCat("timed out after ", options_.timeout_seconds,
                                    " s waiting for frame ", intact_, ": ");
    for (const std::string& name : {options_.tx, options_.rx}) {
      const absl::StatusOr<v1::Interface> port = FindInterface(global_, name);
      if (!port.ok() || port->state() == "up") continue;
      return absl::DeadlineExceededError(
          absl::StrCat(text, name, " is down (", port->state_reason(), ")"));
    }
    return absl::DeadlineExceededError(
        outbox_.sent() > intact_
            ? absl::StrCat(text, "it left ", options_.tx, "; is that cabled to ", options_.rx, "?")
            : absl::StrCat(text, options_.tx, " did not send it; see nicd's log"));
  }

  const GlobalOptions& global_;
  const LoopbackOptions& options_;
  const nicd_udp_headers headers_;
  const TestPattern pattern_;
  Outbox& outbox_;
  Inbox& inbox_;
  uint64_t queued_ = 0;
  uint64_t intact_ = 0;
};

// A failure to clean up must not hide behind the test's own.
absl::Status Both(const absl::Status& first, const absl::Status& second) {
  if (first.ok()) return second;
  if (second.ok()) return first;
  return {first.code(), absl::StrCat(first.message(), "; ", second.message())};
}

}  // namespace

absl::Status Loopback(const GlobalOptions& global, const LoopbackOptions& options) {
  NICD_ASSIGN_OR_RETURN(const v1::Interface tx, FindEnd(global, options.tx, options.size));
  NICD_ASSIGN_OR_RETURN(const v1::Interface rx, FindEnd(global, options.rx, options.size));
  NICD_ASSIGN_OR_RETURN(Outbox outbox, Outbox::Open(global.run_dir, options.tx,
                                                    std::chrono::seconds(options.timeout_seconds)));
  NICD_ASSIGN_OR_RETURN(nicd_udp_headers headers, HeadersBetween(AddressesOf(tx), AddressesOf(rx)));
  Inbox inbox;
  if (options.gpu) NICD_RETURN_IF_ERROR(inbox.UseGpu(*options.gpu, TemporaryFlow::kPoolBytes));

  CatchStopSignals(OnStop::kInterrupt);
  NICD_ASSIGN_OR_RETURN(
      const std::unique_ptr<TemporaryFlow> flow,
      TemporaryFlow::Add(global.run_dir, options.rx, rx.mac(), options.gpu.has_value()));
  headers.source_port = headers.destination_port = flow->port();
  Trial trial(global, options, headers, outbox, inbox);
  absl::Status status = inbox.Attach(global.run_dir, flow->name());
  if (status.ok()) status = trial.Run();
  status = Both(status, flow->Remove());
  std::cout << (global.json ? trial.JsonSummary(status) : trial.Summary()) + "\n";
  return status;
}

}  // namespace nicd::ctl
