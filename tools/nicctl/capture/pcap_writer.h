// Writes Ethernet frames as pcap or pcapng, with nanosecond times, in large writes of whole
// records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shm/fd.h"
#include "tools/nicctl/capture/pcapng.h"

namespace nicd::ctl {

class PcapWriter {
 public:
  static constexpr size_t kSnapLength = 262144;  // The most that libpcap reads.

  struct Options {
    size_t snap_length = kSnapLength;
    bool append = false;  // To a file that is there, after its last whole packet.
    std::string flow;     // These two are for pcapng's header.
    std::string filter;
  };

  // "-" is standard output. A name that ends in .pcapng gives that format. The file's header is
  // written before this returns.
  static absl::StatusOr<PcapWriter> Open(const std::string& path);
  static absl::StatusOr<PcapWriter> Open(const std::string& path, const Options& options);

  // Starts a record and returns the place for its bytes, at most the snap length. The caller
  // fills it before any other call, and flushes first if the writer is full. On the wire the
  // packet had `missing` bytes more.
  std::span<uint8_t> Append(uint64_t nanoseconds, size_t length,
                            const pcapng::Loss* before = nullptr, size_t missing = 0);

  // For pcapng's statistics: a packet that a filter left out, and a loss that no packet follows.
  void CountFiltered() { ++statistics_.filtered; }
  void CountLastLoss(const pcapng::Loss& loss);

  bool full() const { return used_ >= kFlushBytes; }

  // On failure a file is cut back to its last whole record, so that it stays readable.
  // Cancelled means that a pipe's reader has gone.
  absl::Status Flush();

  // Ends pcapng with its statistics, flushes, and reports what a file system held back until the
  // close.
  absl::Status Close();

  uint64_t written_packets() const { return statistics_.written; }
  bool has_packets() const { return statistics_.written + buffered_packets_ != 0; }
  const std::string& path() const { return path_; }
  bool is_pcapng() const { return is_pcapng_; }
  bool appends() const { return appends_; }  // To what an earlier run wrote.
  int fd() const { return fd_.get(); }

  // The file's size, once closed, if this record were appended.
  uint64_t SizeWith(size_t length, const pcapng::Loss* before = nullptr) const;

 private:
  static constexpr size_t kFlushBytes = size_t{256} << 10;

  PcapWriter(shm::Fd fd, std::string path, size_t snap_length);
  absl::Status Failure(int error) const;
  void KeepWholeRecords(size_t bytes_written, uint64_t packets);
  void AppendBytes(std::string_view bytes);
  size_t RecordBytes(size_t length, const pcapng::Loss* before) const;
  void Count(const pcapng::Loss& loss);

  shm::Fd fd_;
  std::string path_;
  size_t snap_length_;
  bool is_pcapng_;
  bool appends_ = false;
  bool failed_ = false;
  std::vector<uint8_t> buffer_;
  size_t used_ = 0;
  uint64_t buffered_packets_ = 0;
  pcapng::Statistics statistics_;
  uint64_t written_bytes_ = 0;
};

}  // namespace nicd::ctl
