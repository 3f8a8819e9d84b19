#include "tools/nicctl/capture/pcap_writer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace nicd::ctl {
namespace {

// Both are in the host's byte order, which readers learn from the magic number.
struct FileHeader {
  uint32_t magic = 0xa1b23c4d;  // Nanosecond times.
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  uint32_t reserved[2] = {};
  uint32_t snap_length = 0;
  uint32_t link_type = 1;  // Ethernet.
};
static_assert(sizeof(FileHeader) == 24);

struct RecordHeader {
  uint32_t seconds;
  uint32_t nanoseconds;
  uint32_t captured_length;
  uint32_t length;
};
static_assert(sizeof(RecordHeader) == 16);

}  // namespace

PcapWriter::PcapWriter(shm::Fd fd, std::string path, size_t snap_length)
    : fd_(std::move(fd)),
      path_(std::move(path)),
      snap_length_(std::min(snap_length, kSnapLength)),
      buffer_(kFlushBytes + sizeof(RecordHeader) + kSnapLength) {}

absl::StatusOr<PcapWriter> PcapWriter::Open(const std::string& path, size_t snap_length) {
  PcapWriter writer(shm::Fd(), path, snap_length);
  writer.fd_.Reset(path == "-"
                       ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                       : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!writer.fd_) return writer.Failure(errno);
  if (isatty(writer.fd_.get())) {
    return absl::InvalidArgumentError(
        "will not write packets to a terminal: name a file, or pipe into tcpdump -r -");
  }
  const FileHeader header = {.snap_length = static_cast<uint32_t>(writer.snap_length_)};
  std::memcpy(writer.buffer_.data(), &header, sizeof header);
  writer.used_ = sizeof header;
  if (absl::Status status = writer.Flush(); !status.ok()) return status;
  return writer;
}

std::span<uint8_t> PcapWriter::Append(uint64_t nanoseconds, size_t length) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const RecordHeader header = {
      .seconds = static_cast<uint32_t>(nanoseconds / kSecond),
      .nanoseconds = static_cast<uint32_t>(nanoseconds % kSecond),
      .captured_length = static_cast<uint32_t>(std::min(length, snap_length_)),
      .length = static_cast<uint32_t>(length),
  };
  uint8_t* record = &buffer_[used_];
  std::memcpy(record, &header, sizeof header);
  used_ += sizeof header + header.captured_length;
  ++buffered_packets_;
  return {record + sizeof header, header.captured_length};
}

uint64_t PcapWriter::SizeWith(size_t length) const {
  return written_bytes_ + used_ + sizeof(RecordHeader) + std::min(length, snap_length_);
}

absl::Status PcapWriter::Flush() {
  const size_t bytes = std::exchange(used_, 0);
  const uint64_t packets = std::exchange(buffered_packets_, 0);
  for (size_t done = 0; done < bytes;) {
    const ssize_t written = write(fd_.get(), &buffer_[done], bytes - done);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN) {  // Whoever made the pipe may have made it non-blocking.
      pollfd writable = {.fd = fd_.get(), .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      absl::Status failure = Failure(errno);
      KeepWholeRecords(done);
      return failure;
    }
  }
  written_bytes_ += bytes;
  written_packets_ += packets;
  return absl::OkStatus();
}

absl::Status PcapWriter::Close() {
  absl::Status status = Flush();
  if (close(fd_.Release()) != 0) status.Update(Failure(errno));
  return status;
}

void PcapWriter::KeepWholeRecords(size_t bytes_written) {
  off_t partial = static_cast<off_t>(bytes_written);
  // Until something has been written, the buffer holds the file's header and no record.
  for (size_t at = 0; written_bytes_ != 0 && at < bytes_written;) {
    RecordHeader header;
    std::memcpy(&header, &buffer_[at], sizeof header);
    const size_t record_bytes = sizeof header + header.captured_length;
    at += record_bytes;
    if (at > bytes_written) break;
    partial -= static_cast<off_t>(record_bytes);
    written_bytes_ += record_bytes;
    ++written_packets_;
  }
  // A pipe or a device cannot be cut, and standard output may hold more than our bytes.
  struct stat file;
  const off_t end = lseek(fd_.get(), 0, SEEK_CUR);
  if (fstat(fd_.get(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size == end) {
    std::ignore = ftruncate(fd_.get(), end - partial);
  }
}

absl::Status PcapWriter::Failure(int error) const {
  return {error == EPIPE ? absl::StatusCode::kCancelled : absl::StatusCode::kDataLoss,
          absl::StrCat("cannot write ", path_ == "-" ? "standard output" : path_, ": ",
                       std::strerror(error))};
}

}  // namespace nicd::ctl
