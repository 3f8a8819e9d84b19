// Where a capture goes: one file or pipe, or a series of files.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "tools/nicctl/capture/file_names.h"
#include "tools/nicctl/capture/finisher.h"
#include "tools/nicctl/capture/pcap_writer.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

class Output {
 public:
  using Clock = std::chrono::steady_clock;

  // Whether the flags make sense together. Touches no file.
  static absl::Status Check(const CaptureOptions& options);
  static absl::StatusOr<Output> Open(const CaptureOptions& options);

  bool rotates() const;

  // The present file. After a failure only Close may follow.
  PcapWriter& file() { return *writer_; }

  // Whether Rotate must come before this record, and when it must come in any case.
  bool IsFullFor(size_t length, const pcapng::Loss* before) const;
  Clock::time_point rotation() const { return rotation_; }

  // With --keep, makes room for the present file. Call it before that gets its first packet, so
  // that the empty files of an idle time push out no others.
  absl::Status KeepFile();

  // `losses` are those that no packet follows in this file.
  absl::Status Rotate(std::span<const pcapng::Loss> losses);
  absl::Status Close(std::span<const pcapng::Loss> losses);
  absl::Status WaitForProgram() { return finisher_ ? finisher_->Wait() : absl::OkStatus(); }

  uint64_t written_packets() const {
    return closed_packets_ + (writer_ ? writer_->written_packets() : 0);
  }

 private:
  explicit Output(const CaptureOptions& options) : options_(options), names_(options.file) {}
  absl::Status OpenNext();
  std::string NextInSeries();

  CaptureOptions options_;
  FileNames names_;
  std::deque<std::string> kept_;  // With --keep: this run's files, oldest first.
  std::unique_ptr<Finisher> finisher_;
  std::optional<PcapWriter> writer_;
  Clock::time_point rotation_ = Clock::time_point::max();
  uint64_t closed_packets_ = 0;
};

}  // namespace nicd::ctl
