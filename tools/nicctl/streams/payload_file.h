// Writes an ordered stream's payloads end to end, with zeros in place of those that were lost.
#pragma once

#include <nicd/streams.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shm/fd.h"

namespace nicd::ctl {

class PayloadFile {
 public:
  // A longer gap gets no zeros, so that a jump in the numbers cannot fill a disk.
  static constexpr uint64_t kLongestFill = uint64_t{1} << 30;

  struct Counts {
    uint64_t bytes = 0;  // That reached the file, zeros included.
    uint64_t zero_bytes = 0;
    uint64_t unfilled_gaps = 0;
  };

  // "-" is standard output.
  static absl::StatusOr<PayloadFile> Open(const std::string& path, const nicd_protocol& protocol);

  // Zeros are written only once a payload follows them. Cancelled: a pipe's reader has gone.
  absl::Status Write(const nicd_event& event);
  absl::Status Flush();
  absl::Status Close();

  const Counts& counts() const { return counts_; }

 private:
  PayloadFile(shm::Fd fd, std::string path, const nicd_protocol& protocol);

  absl::Status WriteData(const nicd_event& event);
  void NoteGap(const nicd_event& gap);
  void NoteWholeFrame();
  double MissingBytes(const nicd_header& next) const;
  uint32_t SkippedBytes(const nicd_event& event) const;
  absl::Status Fill(double bytes);
  absl::Status Failure() const;
  bool has(uint32_t flag) const { return (protocol_.flags & flag) != 0; }

  shm::Fd fd_;
  std::string path_;
  nicd_protocol protocol_;
  std::vector<uint8_t> buffer_;
  size_t used_ = 0;
  Counts counts_;

  nicd_header last_ = {};  // Of the latest payload.
  uint32_t longest_part_ = 0;
  uint32_t frame_parts_ = 0;  // These two are of the latest frame whose end came.
  uint32_t last_part_bytes_ = 0;
  uint32_t heap_bytes_ = 0;

  // What has been lost since the latest payload.
  std::optional<nicd_header> gap_;
  uint64_t lost_ = 0;
  uint64_t lost_last_parts_ = 0;
  double bytes_before_restart_ = 0;
};

}  // namespace nicd::ctl
