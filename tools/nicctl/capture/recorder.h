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
  void Rotate();
  void ReleaseWritten();

  Reader& reader_;
  Output& output_;
  const Filter* const filter_;
  const bool named_;
  const Clock::time_point end_;
  uint64_t remaining_;
  absl::Status status_;
  CaptureSummary summary_;
  uint64_t accounted_ = 0;  // Packets, with those in gaps, since the last RESET.
  uint64_t resets_ = 0;
  bool left_some_ = false;                            // Of the last batch.
  std::array<pcapng::Loss, NICD_MAX_QUEUES> losses_;  // Since each queue's last packet.
  std::vector<nicd_entry> unreleased_;
  std::vector<uint8_t> scratch_;
};

}  // namespace nicd::ctl
