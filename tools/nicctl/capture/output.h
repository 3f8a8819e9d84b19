// Where a capture goes: one file or pipe, or a numbered series of files.
#pragma once

#include <chrono>
#include <optional>

#include "tools/nicctl/capture/pcap_writer.h"
#include "tools/nicctl/options.h"

namespace nicd::ctl {

class Output {
 public:
  // Whether the flags make sense together. Touches no file.
  static absl::Status Check(const CaptureOptions& options);
  static absl::StatusOr<Output> Open(const CaptureOptions& options);

  // Comes before each Append: flushes, or starts the next file, as needed. `now` is monotonic.
  // After a failure only Close may follow.
  absl::Status MakeRoom(size_t length, std::chrono::nanoseconds now);

  // These are as in PcapWriter, over all the files.
  std::span<uint8_t> Append(uint64_t nanoseconds, size_t length) {
    return writer_->Append(nanoseconds, length);
  }
  absl::Status Flush() { return writer_->Flush(); }
  absl::Status Close();
  int fd() const { return writer_->fd(); }
  uint64_t written_packets() const {
    return closed_packets_ + (writer_ ? writer_->written_packets() : 0);
  }

 private:
  explicit Output(const CaptureOptions& options) : options_(options) {}
  bool FileIsDone(size_t length, std::chrono::nanoseconds now) const;
  absl::Status OpenNext();

  CaptureOptions options_;
  std::optional<PcapWriter> writer_;
  std::optional<std::chrono::nanoseconds> first_packet_at_;  // Of the present file.
  uint64_t oldest_number_ = 0;
  uint64_t next_number_ = 0;
  uint64_t closed_packets_ = 0;
};

}  // namespace nicd::ctl
