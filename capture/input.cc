#include "capture/input.h"

#include <archive.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/escaping.h"

namespace nicd::capture {

Input::Input(int fd, Await await)
    : fd_(fd), await_(std::move(await)), decoder_(archive_read_new(), archive_read_free) {}

absl::StatusOr<std::unique_ptr<Input>> Input::Open(int fd, Await await) {
  std::unique_ptr<Input> input(new Input(fd, std::move(await)));
  archive* const decoder = input->decoder_.get();
  if (decoder == nullptr) return OutOfMemory("reading a capture");
  // Not all of its filters, since the rest would run programs or read far ahead in a pipe.
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                             archive_read_support_filter_lz4, archive_read_support_format_raw,
                             archive_read_support_format_empty}) {
    support(decoder);
  }
  archive_entry* entry = nullptr;
  int result = archive_read_open(decoder, input.get(), nullptr, Fill, nullptr);
  if (result == ARCHIVE_OK) result = archive_read_next_header(decoder, &entry);
  if (result < ARCHIVE_OK) return input->LastError();
  input->ended_ = result == ARCHIVE_EOF;
  return input;
}

ssize_t Input::Fill(archive* /*decoder*/, void* input, const void** bytes) {
  Input& self = *static_cast<Input*>(input);
  *bytes = self.buffer_.data();
  while (self.failure_.ok()) {
    if (self.await_ && !self.await_(self.fd_)) {
      self.failure_ = absl::CancelledError("interrupted");
    } else if (const ssize_t count = read(self.fd_, self.buffer_.data(), self.buffer_.size());
               count >= 0) {
      return count;
    } else if (!self.await_ || (errno != EAGAIN && errno != EINTR)) {
      self.failure_ = absl::DataLossError(ErrorText(errno));
    }
  }
  return -1;
}

absl::Status Input::LastError() const {
  if (!failure_.ok()) return failure_;
  const char* text = archive_error_string(decoder_.get());
  return absl::DataLossError(absl::CEscape(text != nullptr ? text : "it cannot be decompressed"));
}

std::span<const uint8_t> Input::Peek() {
  while (rest_.empty() && !ended_) {
    const void* bytes = nullptr;
    size_t count = 0;
    la_int64_t offset = 0;
    const int result = archive_read_data_block(decoder_.get(), &bytes, &count, &offset);
    if (result < ARCHIVE_OK) failure_ = LastError();
    ended_ = result != ARCHIVE_OK;
    if (!ended_) rest_ = {static_cast<const uint8_t*>(bytes), count};
  }
  return rest_;
}

size_t Input::Read(std::span<uint8_t> to) {
  size_t done = 0;
  while (done < to.size() && !Peek().empty()) {
    const size_t count = std::min(rest_.size(), to.size() - done);
    std::copy_n(rest_.data(), count, &to[done]);
    Consume(count);
    done += count;
  }
  return done;
}

}  // namespace nicd::capture
