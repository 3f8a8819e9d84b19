// Moves a reader's packets and gaps into an output.
#pragma once

#include <nicd/nicd.hpp>
#include <vector>

#include "tools/nicctl/capture/filter.h"
#include "tools/nicctl/capture/output.h"
#include "tools/nicctl/capture/summary.h"

namespace nicd::ctl {

// A named reader releases a packet only once it has been written, so that whoever resumes after a
// kill misses none.
class Recorder {
 public:
  // `filter` may be null.
  Recorder(Reader& reader, Output& output, const Filter* filter, const CaptureOptions& options);

  // Until a signal, a limit, the END or a failure. It closes the output.
  absl::Status Run();

  const CaptureSummary& summary() const { return summary_; }

 private:
  using Clock = Output::Clock;

  bool Wanted() const { return remaining_ != 0 && status_.ok() && !reader_.ended(); }
  void Drain();
  size_t Record(const Batch& batch);
  void Write(Packet packet, uint64_t host_time);
  void Note(Packet notice);
  void Flush();
  void Rotate(bool with_losses);
  void Finish();

  Reader& reader_;
  Output& output_;
  const Filter* const filter_;
  const bool named_;
  const Clock::time_point end_;
  uint64_t remaining_;
  absl::Status status_;
  CaptureSummary summary_;
  uint64_t accounted_ = 0;  // Packets, with those in gaps, since the last RESET.
  uint64_t passed_over_at_reset_ = 0;
  uint64_t resets_ = 0;
  bool stopped_in_batch_ = false;  // So some entries were received and not recorded.

  // By queue: what was lost since the last packet written, and how much since the last received.
  std::array<pcapng::Loss, NICD_MAX_QUEUES> losses_;
  std::array<uint64_t, NICD_MAX_QUEUES> last_gaps_ = {};

  // A named reader's entries since the last flush, and how many there were after each record.
  std::vector<nicd_entry> unreleased_;
  std::vector<size_t> record_ends_;
  std::vector<uint8_t> scratch_;
};

}  // namespace nicd::ctl
