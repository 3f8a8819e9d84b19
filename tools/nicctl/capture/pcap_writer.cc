#include "tools/nicctl/capture/pcap_writer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tools/nicctl/capture/reopen.h"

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
      is_pcapng_(absl::EndsWithIgnoreCase(path_, ".pcapng")),
      buffer_(kFlushBytes + kSnapLength + 2 * pcapng::kMostTrailerBytes),
      statistics_{.start_ns = static_cast<uint64_t>(absl::GetCurrentTimeNanos())} {}

absl::StatusOr<PcapWriter> PcapWriter::Open(const std::string& path) { return Open(path, {}); }

absl::StatusOr<PcapWriter> PcapWriter::Open(const std::string& path, const Options& options) {
  PcapWriter writer(shm::Fd(), path, options.snap_length);
  const FileHeader header = {.snap_length = static_cast<uint32_t>(writer.snap_length_)};
  if (options.append && path != "-") {
    const absl::StatusOr<bool> found = PrepareToAppend(
        path, writer.is_pcapng_ ? pcapng::kSectionType : header.magic, header.snap_length);
    if (!found.ok()) return found.status();
    writer.appends_ = *found;
  }
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (writer.appends_ ? O_APPEND : O_TRUNC);
  writer.fd_.Reset(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(path.c_str(), flags, 0666));
  if (!writer.fd_) return writer.Failure(errno);
  if (isatty(writer.fd_.get())) {
    return absl::InvalidArgumentError(
        "will not write packets to a terminal: name a file, or pipe into tcpdump -r -");
  }
  if (writer.is_pcapng_) {
    writer.AppendBytes(pcapng::Header(header.snap_length, options.flow, options.filter));
  } else if (!writer.appends_) {
    writer.AppendBytes({reinterpret_cast<const char*>(&header), sizeof header});
  }
  if (absl::Status status = writer.Flush(); !status.ok()) return status;
  return writer;
}

void PcapWriter::AppendBytes(std::string_view bytes) {
  used_ += bytes.copy(reinterpret_cast<char*>(&buffer_[used_]), bytes.size());
}

size_t PcapWriter::RecordBytes(size_t length, const pcapng::Loss* before) const {
  const size_t captured = std::min(length, snap_length_);
  return is_pcapng_ ? pcapng::PacketBytes(captured, before) : sizeof(RecordHeader) + captured;
}

std::span<uint8_t> PcapWriter::Append(uint64_t nanoseconds, size_t length,
                                      const pcapng::Loss* before, size_t missing) {
  const auto captured = static_cast<uint32_t>(std::min(length, snap_length_));
  uint8_t* const record = &buffer_[used_];
  used_ += RecordBytes(length, before);
  ++buffered_packets_;
  if (before != nullptr) Count(*before);
  if (is_pcapng_)
    return pcapng::WritePacket(record, nanoseconds, captured, length + missing, before);

  constexpr uint64_t kSecond = 1'000'000'000;
  const RecordHeader header = {
      .seconds = static_cast<uint32_t>(nanoseconds / kSecond),
      .nanoseconds = static_cast<uint32_t>(nanoseconds % kSecond),
      .captured_length = captured,
      .length = static_cast<uint32_t>(length + missing),
  };
  std::memcpy(record, &header, sizeof header);
  return {record + sizeof header, captured};
}

void PcapWriter::Count(const pcapng::Loss& loss) {
  statistics_.dropped += loss.packets;
  statistics_.unknown_losses += loss.unknown.empty() ? 0 : 1;
}

void PcapWriter::CountLastLoss(const pcapng::Loss& loss) {
  Count(loss);
  if (!loss.unknown.empty()) statistics_.last_unknown = loss.unknown;
}

uint64_t PcapWriter::SizeWith(size_t length, const pcapng::Loss* before) const {
  return written_bytes_ + used_ + RecordBytes(length, before) +
         (is_pcapng_ ? pcapng::kMostTrailerBytes : 0);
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
      failed_ = true;
      KeepWholeRecords(done, packets);
      return failure;
    }
  }
  written_bytes_ += bytes;
  statistics_.written += packets;
  return absl::OkStatus();
}

absl::Status PcapWriter::Close() {
  absl::Status status = Flush();
  // A file that lacks some packets gets no statistics, which would vouch for it.
  if (is_pcapng_ && !failed_) {
    statistics_.end_ns = absl::GetCurrentTimeNanos();
    AppendBytes(pcapng::Trailer(statistics_));
    status = Flush();
  }
  if (close(fd_.Release()) != 0) status.Update(Failure(errno));
  return status;
}

void PcapWriter::KeepWholeRecords(size_t bytes_written, uint64_t packets) {
  off_t partial = static_cast<off_t>(bytes_written);
  // A header or a trailer is flushed alone.
  for (size_t at = 0; packets != 0 && at < bytes_written;) {
    std::array<uint32_t, 3> words;  // A block's length is its second, and a record's its third.
    std::memcpy(&words, &buffer_[at], sizeof words);
    const size_t record_bytes = is_pcapng_ ? words[1] : sizeof(RecordHeader) + words[2];
    at += record_bytes;
    if (at > bytes_written) break;
    partial -= static_cast<off_t>(record_bytes);
    written_bytes_ += record_bytes;
    ++statistics_.written;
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
