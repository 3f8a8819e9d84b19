#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "tools/nicctl/capture/attach.h"
#include "tools/nicctl/capture/pcap_writer.h"
#include "tools/nicctl/streams/streams.h"
#include "tools/nicctl/streams/summary.h"

namespace nicd::ctl {
namespace {

nicd_arbiter_options ArbiterOptions(const StreamOptions& options, uint32_t flags,
                                    double default_seconds) {
  const double seconds = options.timeout_seconds != 0 ? options.timeout_seconds : default_seconds;
  return {.flags = flags,
          .timeout_ns = static_cast<int64_t>(seconds * 1e9),
          .hold_bytes = options.hold_bytes};
}

// A pipe's reader, such as `head`, may leave once it has what it wants.
absl::Status UnlessPipeClosed(const absl::Status& status) {
  return absl::IsCancelled(status) ? absl::OkStatus() : status;
}

}  // namespace

std::string ProtocolNames() {
  std::string names;
  for (uint32_t i = 0; const char* name = nicd_protocol_name(i); ++i)
    absl::StrAppend(&names, i == 0 ? "" : ", ", name);
  return names;
}

// Payloads may be of any length, and the shape of a frame need not be known, so this orders them
// with an arbiter of one line, where a program would give an assembler its arrays.
absl::Status Assemble(const GlobalOptions& global, const StreamOptions& options) try {
  // Attaching comes first, so that a refusal leaves an existing file alone.
  Merger merger(global, options, ArbiterOptions(options, NICD_LINES_REORDER, 0.5));
  NICD_ASSIGN_OR_RETURN(PayloadFile file,
                        PayloadFile::Open(options.capture.file, merger.protocol()));
  StreamSummary summary(options, merger, global.json);
  const auto write = [&](const nicd_event& event) {
    summary.Note(event);
    return file.Write(event);
  };
  absl::Status status = merger.Run({write, [&] { return file.Flush(); }});
  status.Update(file.Close());
  summary.PrintAssembled(file.counts());
  return UnlessPipeClosed(status);
} catch (const Error& error) {
  return ToStatus(error);
}

absl::Status Arbitrate(const GlobalOptions& global, const StreamOptions& options) try {
  if (options.flows.size() < 2 || options.flows.size() > NICD_MAX_LINES)
    return Invalid("name a flow for each line, from 2 to 8: nicctl arbitrate FLOW_A FLOW_B");
  Merger merger(global, options, ArbiterOptions(options, 0, 0.05));
  NICD_ASSIGN_OR_RETURN(PcapWriter file, PcapWriter::Open(options.capture.file));
  StreamSummary summary(options, merger, global.json);
  pcapng::Loss loss;
  const auto write = [&](const nicd_event& event) {
    summary.Note(event);
    if (event.kind == NICD_KIND_GAP && (merger.protocol().flags & NICD_HAS_COUNT) != 0) {
      loss.unknown = "messages that no line had";
    } else {
      loss.packets += event.lost;
    }
    if (event.packet == nullptr || event.kind == NICD_KIND_SESSION_END) return absl::OkStatus();
    const Packet packet(event.packet);
    const std::optional<uint64_t> time = packet.nanoseconds();
    packet.CopyTo(file.Append(time ? *time : absl::GetCurrentTimeNanos(), packet.size(),
                              loss.any() ? &loss : nullptr));
    loss = {};
    return file.full() ? file.Flush() : absl::OkStatus();
  };
  absl::Status status = merger.Run({write, [&] { return file.Flush(); }});
  file.CountLastLoss(loss);
  status.Update(file.Close());
  summary.PrintArbitrated(file.written_packets());
  return UnlessPipeClosed(status);
} catch (const Error& error) {
  return ToStatus(error);
}

}  // namespace nicd::ctl
