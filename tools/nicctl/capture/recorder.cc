#include "tools/nicctl/capture/recorder.h"

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/stop.h"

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
      summary_{.resumed = reader.info().resumed_queues != 0} {
  const nicd_info info = reader.info();
  const bool continues = summary_.resumed || output.file().appends();
  if (continues && info.resumed_queues < info.queues)
    losses_[reader.regions().front().queue].unknown = "no earlier place";
}

absl::Status Recorder::Run() {
  while (Wanted() && !StopRequested()) {
    const Clock::time_point now = Clock::now();
    if (now >= end_) break;
    if (now >= output_.rotation()) {
      Rotate(/*with_losses=*/true);
      continue;
    }
    if (Record(reader_.TryReceive()) != 0) continue;
    Flush();
    if (status_.ok() && !reader_.Arm() &&
        !SleepUntilReadableOrStopped(reader_.fd(), output_.file().fd(),
                                     std::min(end_, output_.rotation()))) {
      status_ = absl::CancelledError("the pipe has closed");
    }
  }
  if (Wanted()) Drain();
  Finish();
  return status_;
}

void Recorder::Finish() {
  if (status_.ok()) Flush();
  // The next recorder of this name will get the gaps that are not released.
  const bool releases_all = status_.ok() && !stopped_in_batch_;
  for (size_t queue = 0; named_ && !releases_all && queue < losses_.size(); ++queue)
    losses_[queue].packets -= last_gaps_[queue];
  status_.Update(output_.Close(losses_));
  summary_.written = output_.written_packets();
  if (releases_all && status_.ok()) reader_.ReleaseAll();
}

// Takes what came before the stop, and little more, however fast the rings refill.
void Recorder::Drain() {
  const uint64_t due = PacketsDue(reader_);
  // On an on-demand flow, the daemon also counts the packets that the library passes over.
  const auto is_behind = [&] {
    return accounted_ + reader_.totals().passed_over - passed_over_at_reset_ < due;
  };
  for (const uint64_t resets = resets_; Wanted() && is_behind() && resets_ == resets;) {
    if (Record(reader_.TryReceive()) != 0 || !is_behind()) continue;
    Flush();
    if (status_.ok() && Record(reader_.Receive(kBacklogPatience)) == 0) break;
  }
  // One more batch has any last gap. With no answer from the daemon, the rings hold all there is.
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
    stopped_in_batch_ = remaining_ == 0 || !status_.ok();
    if (stopped_in_batch_) break;
    packet.is_notice() ? Note(packet) : Write(packet, host_time);
  }
  if (!named_) reader_.ReleaseAll();
  return batch.entries().size();
}

void Recorder::Write(Packet packet, uint64_t host_time) {
  ++accounted_;
  const bool wanted =
      filter_ == nullptr || filter_->Accepts(packet.bytes(scratch_), packet.wire_size());
  if (wanted) {
    pcapng::Loss& loss = losses_[packet.queue()];
    const pcapng::Loss* before = loss.any() ? &loss : nullptr;
    if (output_.IsFullFor(packet.size(), before)) {
      Rotate(/*with_losses=*/false);
    } else if (output_.file().full()) {
      Flush();
    }
    if (status_.ok() && !output_.file().has_packets()) status_ = output_.KeepFile();
    if (!status_.ok()) return;
    packet.CopyTo(output_.file().Append(packet.nanoseconds().value_or(host_time), packet.size(),
                                        before, packet.wire_size() - packet.size()));
    if (before != nullptr) loss = {};
    --remaining_;
  } else {
    ++summary_.filtered;
    output_.file().CountFiltered();
  }
  if (!named_) return;
  last_gaps_[packet.queue()] = 0;
  unreleased_.insert(unreleased_.end(), packet.links().begin(), packet.links().end());
  if (wanted) record_ends_.push_back(unreleased_.size());
}

void Recorder::Note(Packet notice) {
  if (!notice.is_end()) {
    summary_.Count(notice);
    accounted_ = notice.is_reset() ? 0 : accounted_ + notice.lost();
    if (notice.is_reset()) passed_over_at_reset_ = reader_.totals().passed_over;
    resets_ += notice.is_reset() ? 1 : 0;
    // A RESET is of no queue, and goes on the first that this reader reads.
    pcapng::Loss& loss =
        losses_[notice.is_reset() ? reader_.regions().front().queue : notice.queue()];
    loss.packets += notice.lost();
    if (notice.is_reset()) last_gaps_ = {};
    if (notice.is_gap()) last_gaps_[notice.queue()] += notice.lost();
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

// Releases what was written, which after a failure is only the first records.
void Recorder::Flush() {
  const uint64_t before = output_.written_packets();
  status_ = output_.file().Flush();
  if (!status_.ok() && named_) {
    const uint64_t written = output_.written_packets() - before;
    unreleased_.resize(written != 0 ? record_ends_[written - 1] : 0);
  }
  reader_.Release(unreleased_);
  unreleased_.clear();
  record_ends_.clear();
}

// When a packet has filled the file, the loss before it goes with it into the next. When time is
// up, each loss belongs to the file that ends.
void Recorder::Rotate(bool with_losses) {
  Flush();
  if (!status_.ok()) return;
  status_ = output_.Rotate(std::span(losses_).first(with_losses ? losses_.size() : 0));
  if (!with_losses || !status_.ok()) return;
  losses_ = {};
  last_gaps_ = {};
  reader_.ReleaseAll();
}

}  // namespace nicd::ctl
