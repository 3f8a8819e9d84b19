#include "tools/nicctl/capture/recorder.h"

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tools/nicctl/capture/stop.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

// For the daemon to hand over more of the backlog, after a stop.
constexpr std::chrono::seconds kBacklogPatience(2);

Output::Clock::time_point EndOf(const CaptureOptions& options) {
  using Clock = Output::Clock;
  if (options.duration_seconds == 0) return Clock::time_point::max();
  const std::chrono::duration<double> duration(options.duration_seconds);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(duration);
}

// How many packets the reader has to account for by now. 0 if the daemon cannot say.
uint64_t PacketsDue(const Reader& reader) try {
  const nicd_counters counters = reader.counters();
  return counters.delivered + counters.dropped + counters.behind;
} catch (const Error&) {
  return 0;
}

}  // namespace

Recorder::Recorder(Reader& reader, Output& output, const Filter* filter,
                   const CaptureOptions& options)
    : reader_(reader),
      output_(output),
      filter_(filter),
      named_(!options.name.empty()),
      end_(EndOf(options)),
      remaining_(options.count == 0 ? UINT64_MAX : options.count),
      summary_{.resumed = reader.info().resumed_queues != 0} {}

absl::Status Recorder::Run() {
  while (Wanted() && !capture::StopWasRequested()) {
    const Clock::time_point now = Clock::now();
    if (now >= end_) break;
    if (now >= output_.rotation()) {
      Rotate();
      continue;
    }
    if (Record(reader_.TryReceive()) != 0) continue;
    Flush();
    if (status_.ok() && !reader_.Arm() &&
        !capture::SleepUntilReadableOrStopped(reader_.fd(), output_.file().fd(),
                                              std::min(end_, output_.rotation()))) {
      status_ = absl::CancelledError("the pipe has closed");
    }
  }
  if (Wanted()) Drain();

  const absl::Status closed = output_.Close(losses_);
  summary_.written = output_.written_packets();
  status_.Update(closed);
  if (status_.ok()) left_some_ ? ReleaseWritten() : reader_.ReleaseAll();
  return status_;
}

// Takes what came before the stop, and little more, however fast the rings refill.
void Recorder::Drain() {
  const uint64_t due = PacketsDue(reader_);
  for (const uint64_t resets = resets_; Wanted() && accounted_ < due && resets_ == resets;) {
    if (Record(reader_.TryReceive()) != 0) continue;
    Flush();
    if (status_.ok() && Record(reader_.Receive(kBacklogPatience)) == 0) break;
  }
  const nicd_info info = reader_.info();
  const uint64_t limit = due != 0 ? 0 : uint64_t{info.ring_entries} * info.queues;
  for (uint64_t taken = 0; Wanted() && taken <= limit;) {
    const size_t entries = Record(reader_.TryReceive());
    if (entries == 0) return;
    taken += entries;
  }
}

// Returns the number of entries.
size_t Recorder::Record(const Batch& batch) {
  if (batch.empty()) return 0;
  const uint64_t host_time = absl::GetCurrentTimeNanos();
  for (const Packet packet : batch) {
    left_some_ = remaining_ == 0 || !status_.ok();
    if (left_some_) break;
    packet.is_notice() ? Note(packet) : Write(packet, host_time);
  }
  if (!named_) reader_.ReleaseAll();
  return batch.entries().size();
}

void Recorder::Write(Packet packet, uint64_t host_time) {
  ++accounted_;
  if (filter_ != nullptr && !filter_->Accepts(packet.bytes(scratch_))) {
    ++summary_.filtered;
    output_.file().CountFiltered();
  } else {
    pcapng::Loss& loss = losses_[packet.queue()];
    const pcapng::Loss* before = loss.packets != 0 || !loss.unknown.empty() ? &loss : nullptr;
    if (output_.IsFullFor(packet.size(), before)) {
      Rotate();
    } else if (output_.file().full()) {
      Flush();
    }
    if (!status_.ok()) return;
    packet.CopyTo(
        output_.file().Append(packet.nanoseconds().value_or(host_time), packet.size(), before));
    if (before != nullptr) loss = {};
    --remaining_;
  }
  if (named_) unreleased_.insert(unreleased_.end(), packet.links().begin(), packet.links().end());
}

void Recorder::Note(Packet notice) {
  if (!notice.is_end()) {
    summary_.Count(notice);
    accounted_ = notice.is_reset() ? 0 : accounted_ + notice.lost();
    resets_ += notice.is_reset() ? 1 : 0;
    // A RESET is of no queue, and goes on the first that this reader reads.
    pcapng::Loss& loss =
        losses_[notice.is_reset() ? reader_.regions().front().queue : notice.queue()];
    loss.packets += notice.lost();
    const char* const cause = notice.is_reset() ? "restart" : notice.reason_name();
    if (notice.lost() == 0 && !absl::StrContains(loss.unknown, cause))
      absl::StrAppend(&loss.unknown, loss.unknown.empty() ? "" : ", ", cause);
  } else if (notice.reason() != NICD_END_FLOW_REMOVED && notice.reason() != NICD_END_OF_INPUT) {
    status_ = absl::AbortedError(
        absl::StrCat("the capture was cut short: ", nicd_last_error(reader_.get())));
  } else if (const std::string why = nicd_last_error(reader_.get()); why != notice.reason_name()) {
    std::cerr << Printable(why) + "\n";
  }
}

void Recorder::Flush() {
  status_ = output_.file().Flush();
  if (status_.ok()) ReleaseWritten();
}

// A loss that no packet follows yet is left for the file that gets that packet.
void Recorder::Rotate() {
  Flush();
  if (status_.ok()) status_ = output_.Rotate();
}

void Recorder::ReleaseWritten() {
  reader_.Release(unreleased_);
  unreleased_.clear();
}

}  // namespace nicd::ctl
