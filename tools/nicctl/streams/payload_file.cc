#include "tools/nicctl/streams/payload_file.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace nicd::ctl {
namespace {

constexpr size_t kFlushBytes = size_t{256} << 10;

}  // namespace

PayloadFile::PayloadFile(shm::Fd fd, std::string path, const nicd_protocol& protocol)
    : fd_(std::move(fd)),
      path_(std::move(path)),
      protocol_(protocol),
      buffer_(kFlushBytes + UINT16_MAX) {}

absl::StatusOr<PayloadFile> PayloadFile::Open(const std::string& path,
                                              const nicd_protocol& protocol) {
  shm::Fd fd(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd) return Refused("cannot write ", path, ": ", ErrorText(errno));
  if (isatty(fd.get()))
    return Invalid("will not write payloads to a terminal: name a file, or use a pipe");
  return PayloadFile(std::move(fd), path == "-" ? "standard output" : path, protocol);
}

absl::Status PayloadFile::Write(const nicd_event& event) {
  if (event.kind == NICD_KIND_DATA) return WriteData(event);
  if (event.kind == NICD_KIND_GAP) NoteGap(event);
  if (event.kind == NICD_KIND_TRAILER && !gap_) NoteWholeFrame();
  if (event.kind == NICD_KIND_RESTART && gap_) {
    // Only the rest of a frame or heap is made up, so that those after it stay in line.
    const nicd_header next = {.number = gap_->number + std::max<uint64_t>(protocol_.step, 1)};
    if (gap_->part != 0) bytes_before_restart_ += MissingBytes(next);
    gap_.reset();
  }
  return absl::OkStatus();
}

absl::Status PayloadFile::WriteData(const nicd_event& event) {
  const nicd_header& header = event.header;
  if (header.length == 0 && has(NICD_PART_IS_OFFSET)) return absl::OkStatus();
  longest_part_ = std::max(longest_part_, header.length);
  if (gap_ || bytes_before_restart_ != 0) {
    NICD_RETURN_IF_ERROR(
        Fill(std::exchange(bytes_before_restart_, 0) + (gap_ ? MissingBytes(header) : 0)));
    gap_.reset();
  } else if (header.part == 0) {
    NoteWholeFrame();
  }
  last_ = header;
  heap_bytes_ = header.whole_bytes != 0 ? header.whole_bytes
                                        : std::max(heap_bytes_, header.part + header.length);
  const uint32_t skipped = event.skip != 0 ? SkippedBytes(event) : 0;
  used_ += nicd_packet_copy(event.packet, event.frame_offset + skipped, &buffer_[used_],
                            header.length - skipped);
  return used_ >= kFlushBytes ? Flush() : absl::OkStatus();
}

void PayloadFile::NoteWholeFrame() {
  if (last_.count == 0) return;
  frame_parts_ = last_.part + 1;
  last_part_bytes_ = last_.length;
}

void PayloadFile::NoteGap(const nicd_event& gap) {
  if (!gap_) {
    if (gap.header.part == 0) NoteWholeFrame();
    gap_ = gap.header;
    lost_ = lost_last_parts_ = 0;
  }
  lost_ += gap.lost;
  if (frame_parts_ != 0) lost_last_parts_ += (gap.header.part + gap.lost) / frame_parts_;
}

// Offsets say just what is missing. Otherwise the lost are taken to be like those that came. It is
// a double, since a jump's bytes need not fit 64 bits.
double PayloadFile::MissingBytes(const nicd_header& next) const {
  const auto lost = static_cast<double>(lost_);
  if (has(NICD_PART_IS_OFFSET)) {
    const uint64_t heaps = (next.number - gap_->number) / std::max<uint64_t>(protocol_.step, 1);
    if (heaps == 0) return next.part - gap_->part;
    const bool is_begun = gap_->part != 0;
    const double each = next.whole_bytes != 0 ? next.whole_bytes : heap_bytes_;
    return (is_begun ? heap_bytes_ - gap_->part : 0) +
           static_cast<double>(heaps - is_begun) * each + next.part;
  }
  if (has(NICD_HAS_PARTS))
    return lost * longest_part_ -
           static_cast<double>(lost_last_parts_) * (longest_part_ - last_part_bytes_);
  const nicd_header& like = last_.count != 0 ? last_ : next;
  return std::ceil(lost / like.count) * like.length;
}

// Of the part of a payload that an earlier packet has brought.
uint32_t PayloadFile::SkippedBytes(const nicd_event& event) const {
  if (!has(NICD_HAS_COUNT)) return std::min(event.skip, event.header.length);
  return std::max(nicd_message_offset(&protocol_, &event, event.skip), 0);
}

absl::Status PayloadFile::Fill(double bytes) {
  if (bytes > kLongestFill) {
    ++counts_.unfilled_gaps;
    return absl::OkStatus();
  }
  for (auto left = static_cast<uint64_t>(std::max(bytes, 0.0)); left != 0;) {
    const size_t some = std::min(left, kFlushBytes - used_);
    std::fill_n(&buffer_[used_], some, 0);
    used_ += some;
    left -= some;
    counts_.zero_bytes += some;
    if (used_ == kFlushBytes) NICD_RETURN_IF_ERROR(Flush());
  }
  return absl::OkStatus();
}

absl::Status PayloadFile::Flush() {
  for (size_t done = 0, bytes = std::exchange(used_, 0); done < bytes;) {
    const ssize_t written = write(fd_.get(), &buffer_[done], bytes - done);
    if (written >= 0) {
      done += written;
      counts_.bytes += written;
    } else if (errno == EAGAIN) {  // Whoever made the pipe may have made it non-blocking.
      pollfd writable = {.fd = fd_.get(), .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return Failure();
    }
  }
  return absl::OkStatus();
}

absl::Status PayloadFile::Close() {
  absl::Status status = Flush();
  if (close(fd_.Release()) != 0) status.Update(Failure());
  return status;
}

absl::Status PayloadFile::Failure() const {
  const int error = errno;
  return {error == EPIPE ? absl::StatusCode::kCancelled : absl::StatusCode::kDataLoss,
          absl::StrCat("cannot write ", path_, ": ", ErrorText(error))};
}

}  // namespace nicd::ctl
