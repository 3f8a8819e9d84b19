// Writes Ethernet frames as pcap with nanosecond times, in large writes of whole records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shm/fd.h"

namespace nicd::ctl {

class PcapWriter {
 public:
  static constexpr size_t kSnapLength = 262144;  // The most that libpcap reads.

  // "-" is standard output. The file's header is written before this returns.
  static absl::StatusOr<PcapWriter> Open(const std::string& path, size_t snap_length = kSnapLength);

  // Starts a record and returns the place for its bytes, at most the snap length. The caller
  // fills it before any other call, and flushes first if the writer is full.
  std::span<uint8_t> Append(uint64_t nanoseconds, size_t length);
  bool full() const { return used_ >= kFlushBytes; }

  // On failure a file is cut back to its last whole record, so that it stays readable.
  // Cancelled means that a pipe's reader has gone.
  absl::Status Flush();

  // Flushes, and reports what a file system held back until the close.
  absl::Status Close();

  uint64_t written_packets() const { return written_packets_; }
  int fd() const { return fd_.get(); }

  // The file's size, once flushed, if a frame of this length were appended.
  uint64_t SizeWith(size_t length) const;

 private:
  static constexpr size_t kFlushBytes = size_t{256} << 10;

  PcapWriter(shm::Fd fd, std::string path, size_t snap_length);
  absl::Status Failure(int error) const;
  void KeepWholeRecords(size_t bytes_written);

  shm::Fd fd_;
  std::string path_;
  size_t snap_length_;
  std::vector<uint8_t> buffer_;
  size_t used_ = 0;
  uint64_t buffered_packets_ = 0;
  uint64_t written_packets_ = 0;
  uint64_t written_bytes_ = 0;
};

}  // namespace nicd::ctl
