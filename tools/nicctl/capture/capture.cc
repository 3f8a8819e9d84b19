#include "tools/nicctl/capture/capture.h"

#include <poll.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <ctime>
#include <iostream>
#include <nicd/nicd.hpp>

#include "absl/strings/str_cat.h"
#include "tools/nicctl/capture/output.h"
#include "tools/nicctl/output/text.h"

namespace nicd::ctl {
namespace {

constexpr int kStopSignals[] = {SIGINT, SIGTERM, SIGHUP};

// When a signal first asked for a stop, on the monotonic clock; 0 until then.
std::atomic<int64_t> stop_requested_ns = 0;

int64_t Now(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

// A later signal abandons an output that has stalled. It has to be a second later, because some
// programs, such as timeout(1), deliver each signal twice.
void OnStopSignal(int signal) {
  const int64_t now = Now(CLOCK_MONOTONIC);
  int64_t first = 0;
  if (!stop_requested_ns.compare_exchange_strong(first, now) && now - first > 1'000'000'000) {
    _exit(128 + signal);
  }
}

void HandleSignals() {
  for (const int signal : kStopSignals) {
    const bool under_nohup = std::signal(signal, OnStopSignal) == SIG_IGN && signal == SIGHUP;
    if (under_nohup) std::signal(signal, SIG_IGN);
  }
  // These become errors from write().
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

// Signals stay blocked from the check until the sleep, so that none can fall between them.
// Returns false if `output` is a pipe whose reader has left.
bool SleepUntilReadableOrStopped(int fd, int output) {
  sigset_t stop_signals, before;
  sigemptyset(&stop_signals);
  for (const int signal : kStopSignals) sigaddset(&stop_signals, signal);
  pthread_sigmask(SIG_BLOCK, &stop_signals, &before);
  pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = output}};
  if (stop_requested_ns == 0) ppoll(watched, std::size(watched), nullptr, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return (watched[1].revents & (POLLERR | POLLHUP)) == 0;
}

struct LossKind {
  const char* json_name;
  const char* phrase;
  bool counts_packets;  // Otherwise it counts events, each of which lost an unknown number.
};

// In the order of nicd_gap_reason, then restarts.
constexpr LossKind kLossKinds[] = {
    {"dropped_ring_packets", "lost to a full ring", true},
    {"dropped_quota_packets", "lost to a full quota", true},
    {"dropped_error_packets", "lost to receive errors", true},
    {"queue_resets", "queue resets", false},
    {"link_downs", "link failures", false},
    {"device_failures", "device failures", false},
    {"restarts", "restarts of nicd", false},
};
constexpr size_t kRestart = std::size(kLossKinds) - 1;
static_assert(kRestart == NICD_GAP_DEVICE_FAILURE + 1);

class Recorder {
 public:
  Recorder(Reader& reader, Output& writer, uint64_t count)
      : reader_(reader), writer_(writer), remaining_(count == 0 ? UINT64_MAX : count) {}

  absl::Status Run() {
    while (Wanted() && stop_requested_ns == 0) {
      if (RecordBatch() != 0) continue;
      status_ = writer_.Flush();
      if (status_.ok() && !reader_.Arm() &&
          !SleepUntilReadableOrStopped(reader_.fd(), writer_.fd())) {
        status_ = absl::CancelledError("the pipe has closed");
      }
    }
    if (Wanted()) Drain();
    return status_;
  }

  std::string Summary() const {
    std::string losses;
    for (size_t i = 0; i < losses_.size(); ++i) {
      if (losses_[i] == 0) continue;
      const LossKind& kind = kLossKinds[i];
      absl::StrAppend(&losses, "\n",
                      kind.counts_packets
                          ? absl::StrCat(losses_[i], " ", kind.phrase)
                          : absl::StrCat(kind.phrase, ", with uncounted loss: ", losses_[i]));
    }
    const uint64_t written = writer_.written_packets();
    return absl::StrCat(written, written == 1 ? " packet" : " packets", " written, ", lost_packets_,
                        " lost", losses);
  }

  std::string JsonSummary(const std::string& flow) const {
    std::string out = absl::StrCat("{\"flow\":", JsonString(flow),
                                   ",\"written_packets\":", writer_.written_packets(),
                                   ",\"dropped_packets\":", lost_packets_);
    for (size_t i = 0; i < losses_.size(); ++i) {
      absl::StrAppend(&out, ",\"", kLossKinds[i].json_name, "\":", losses_[i]);
    }
    return out + "}";
  }

 private:
  bool Wanted() const { return remaining_ != 0 && status_.ok() && !reader_.ended(); }

  // Takes what came before the stop: no more than the rings hold, however fast they refill.
  void Drain() {
    const nicd_info info = reader_.info();
    const uint64_t limit = uint64_t{info.ring_entries} * info.queues;
    for (uint64_t taken = 0; Wanted() && taken <= limit;) {
      const size_t entries = RecordBatch();
      if (entries == 0) return;
      taken += entries;
    }
  }

  // Returns the number of entries received.
  size_t RecordBatch() {
    const Batch batch = reader_.TryReceive();
    if (batch.empty()) return 0;
    const uint64_t host_time = Now(CLOCK_REALTIME);
    const std::chrono::nanoseconds now(Now(CLOCK_MONOTONIC));
    for (const Packet packet : batch) {
      if (packet.is_notice()) {
        Note(packet);
        continue;
      }
      status_ = writer_.MakeRoom(packet.size(), now);
      if (!status_.ok()) break;
      packet.CopyTo(writer_.Append(packet.nanoseconds().value_or(host_time), packet.size()));
      if (--remaining_ == 0) break;
    }
    reader_.ReleaseAll();
    return batch.entries().size();
  }

  void Note(Packet notice) {
    const uint32_t reason = notice.reason();
    if (notice.is_reset()) {
      ++losses_[kRestart];
    } else if (notice.is_gap()) {
      lost_packets_ += notice.lost();
      if (reason < kRestart)
        losses_[reason] += kLossKinds[reason].counts_packets ? notice.lost() : 1;
    } else if (reason != NICD_END_FLOW_REMOVED && reason != NICD_END_OF_INPUT) {
      status_ = absl::AbortedError(
          absl::StrCat("the capture was cut short: ", nicd_last_error(reader_.get())));
    } else if (const std::string why = nicd_last_error(reader_.get());
               why != notice.reason_name()) {
      std::cerr << Printable(why) + "\n";
    }
  }

  Reader& reader_;
  Output& writer_;
  uint64_t remaining_;
  absl::Status status_;
  uint64_t lost_packets_ = 0;
  std::array<uint64_t, std::size(kLossKinds)> losses_ = {};
};

}  // namespace

absl::Status Capture(const GlobalOptions& global, const CaptureOptions& options) try {
  if (absl::Status status = Output::Check(options); !status.ok()) return status;
  // Attaching comes first, so that a refusal leaves an existing file alone.
  Reader reader(options.flow, {.run_dir = global.run_dir, .queue = options.queue});
  absl::StatusOr<Output> writer = Output::Open(options);
  if (!writer.ok()) return writer.status();
  HandleSignals();
  std::cerr << "listening on " + Printable(options.flow) + "\n";

  Recorder recorder(reader, *writer, options.count);
  absl::Status status = recorder.Run();
  status.Update(writer->Close());
  std::ostream& out = global.json && options.file != "-" ? std::cout : std::cerr;
  out << (global.json ? recorder.JsonSummary(options.flow) : recorder.Summary()) + "\n";
  // A pipe's reader, such as `tcpdump -c`, may leave once it has what it wants.
  return absl::IsCancelled(status) ? absl::OkStatus() : status;
} catch (const Error& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace nicd::ctl
