#include "daemon/drivers/pcap/capture_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace nicd::replay {
namespace {

constexpr uint64_t kSurveyedBytes = 32 << 20;
constexpr uint64_t kRecordHeaderBytes = 16;

}  // namespace

absl::StatusOr<CaptureFile> CaptureFile::Open(const std::string& path) {
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) {
    return Invalid(Quoted(path), " is not an absolute path; write pcap:/path/to/file");
  }
  // Before opening, which for a device has effects of its own.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const int error = errno;
    const std::string what = "nicd cannot open " + Quoted(path);
    return error == ENOENT ? absl::NotFoundError(what + ": " + ErrorText(error))
                           : SystemError(what, error);
  }
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    return Invalid(Quoted(path), " is ", S_ISDIR(status.st_mode) ? "a directory" : "a special file",
                   "; name a capture file or a FIFO");
  }
  CaptureFile file;
  file.path_ = path;
  file.is_fifo_ = S_ISFIFO(status.st_mode);
  file.fd_.Reset(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
  if (!file.fd_) {
    const int error = errno;
    return SystemError("nicd cannot open " + Quoted(path), error);
  }
  return file;
}

absl::StatusOr<capture::Reader> CaptureFile::Read(capture::Await on_empty) const {
  if (!is_fifo_) {
    if (lseek(fd_.get(), 0, SEEK_SET) != 0) return SystemError("rewinding the file");
    return capture::Reader::Open(fd_.get(), path_);
  }
  // Until its first writer comes a FIFO reads as ended, but does not poll so.
  return capture::Reader::Open(fd_.get(), path_, [on_empty = std::move(on_empty)](int fd) {
    for (pollfd input = {.fd = fd, .events = POLLIN}; poll(&input, 1, 0) <= 0;) {
      if (!on_empty(fd)) return false;
    }
    return true;
  });
}

absl::StatusOr<software::LongestFrame> CaptureFile::Survey() const {
  software::LongestFrame longest = {.possible = software::kLongestStoredFrame};
  if (is_fifo_) return longest;
  NICD_ASSIGN_OR_RETURN(capture::Reader reader, Read());
  std::optional<uint32_t> link_type;  // One that can be played, if there is any.
  for (uint64_t bytes = 0; bytes < kSurveyedBytes;) {
    const std::optional<capture::Frame> frame = reader.Next().value_or(std::nullopt);
    if (!frame) {
      if (link_type && !capture::IsConvertible(*link_type))
        return Invalid(Quoted(path_), " has ", capture::DescribeUnconvertible(*link_type));
      longest.possible = longest.seen;
      break;
    }
    if (!link_type || capture::IsConvertible(frame->link_type)) link_type = frame->link_type;
    longest.seen = std::max(longest.seen, software::StoredBytes(frame->size(), frame->wire_bytes));
    bytes += kRecordHeaderBytes + frame->size();
  }
  return longest;
}

}  // namespace nicd::replay
