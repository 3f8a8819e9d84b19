#include "tools/nicctl/capture/output.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace nicd::ctl {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMinRotateBytes = 4096;

bool Rotates(const CaptureOptions& options) {
  return options.rotate_bytes != 0 || options.rotate_seconds != 0;
}

std::string Numbered(fs::path path, uint64_t number) {
  return path.replace_filename(absl::StrCat(
      path.stem().string(), "-", absl::Dec(number, absl::kZeroPad6), path.extension().string()));
}

// A directory that cannot be listed counts as empty: opening a file in it gives the better error.
uint64_t FirstUnusedNumber(const fs::path& path) {
  uint64_t unused = 0;
  std::error_code error;
  for (fs::directory_iterator at(path.has_parent_path() ? path.parent_path() : ".", error), end;
       at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    absl::string_view digits = name;
    int64_t number = 0;
    if (absl::ConsumePrefix(&digits, path.stem().string() + "-") &&
        absl::ConsumeSuffix(&digits, path.extension().string()) &&
        absl::SimpleAtoi(digits, &number) && number >= 0) {
      unused = std::max(unused, static_cast<uint64_t>(number) + 1);
    }
  }
  return unused;
}

}  // namespace

absl::Status Output::Check(const CaptureOptions& options) {
  if (options.keep_files != 0 && !Rotates(options)) {
    return absl::InvalidArgumentError("--keep needs --rotate-size or --rotate-seconds");
  }
  if (Rotates(options) && (options.file == "-" || options.file.ends_with('/'))) {
    return absl::InvalidArgumentError("only files can be rotated: give -w a file's name");
  }
  if (options.rotate_bytes != 0 && options.rotate_bytes < kMinRotateBytes) {
    return absl::InvalidArgumentError("--rotate-size is at least 4 KiB: give a unit, as in 100M");
  }
  return absl::OkStatus();
}

absl::StatusOr<Output> Output::Open(const CaptureOptions& options) {
  Output output(options);
  if (Rotates(options)) {
    output.oldest_number_ = output.next_number_ = FirstUnusedNumber(options.file);
  }
  if (absl::Status status = output.OpenNext(); !status.ok()) return status;
  return output;
}

absl::Status Output::MakeRoom(size_t length, std::chrono::nanoseconds now) {
  if (FileIsDone(length, now)) {
    if (absl::Status status = Close(); !status.ok()) return status;
    if (absl::Status status = OpenNext(); !status.ok()) return status;
  }
  if (!first_packet_at_) first_packet_at_ = now;
  return writer_->full() ? writer_->Flush() : absl::OkStatus();
}

absl::Status Output::Close() {
  if (!writer_) return absl::OkStatus();
  absl::Status status = writer_->Close();
  closed_packets_ += writer_->written_packets();
  writer_.reset();
  first_packet_at_.reset();
  return status;
}

bool Output::FileIsDone(size_t length, std::chrono::nanoseconds now) const {
  if (!first_packet_at_) return false;
  const std::chrono::seconds period(options_.rotate_seconds);
  return (options_.rotate_bytes != 0 && writer_->SizeWith(length) > options_.rotate_bytes) ||
         (options_.rotate_seconds != 0 && now - *first_packet_at_ >= period);
}

absl::Status Output::OpenNext() {
  // Deleting comes first, so that the disk needs room for no more than the files kept.
  if (options_.keep_files != 0 && next_number_ - oldest_number_ == options_.keep_files) {
    const std::string oldest = Numbered(options_.file, oldest_number_++);
    if (unlink(oldest.c_str()) != 0 && errno != ENOENT) {
      return absl::DataLossError(
          absl::StrCat("cannot delete ", oldest, ": ", std::strerror(errno)));
    }
  }
  const bool rotates = Rotates(options_);
  const std::string path = rotates ? Numbered(options_.file, next_number_++) : options_.file;
  absl::StatusOr<PcapWriter> writer = PcapWriter::Open(
      path, options_.snap_length != 0 ? options_.snap_length : PcapWriter::kSnapLength);
  if (writer.ok()) {
    writer_.emplace(*std::move(writer));
    return absl::OkStatus();
  }
  // A file without its header would spoil a series that is otherwise readable.
  std::error_code error;
  if (rotates && fs::is_regular_file(path, error) && fs::is_empty(path, error)) {
    fs::remove(path, error);
  }
  return writer.status();
}

}  // namespace nicd::ctl
