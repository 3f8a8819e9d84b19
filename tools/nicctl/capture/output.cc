#include "tools/nicctl/capture/output.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace nicd::ctl {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMinRotateBytes = 4096;

bool Rotates(const CaptureOptions& options) {
  return options.rotate_bytes != 0 || options.rotate_seconds != 0;
}

bool HasTimedNames(const CaptureOptions& options) {
  return Rotates(options) && FileNames::HasTimeFields(options.file);
}

// So that a mistake shows before the wait for a flow, and not after it.
absl::Status CheckDirectory(const CaptureOptions& options) {
  if (options.file == "-" || HasTimedNames(options) || access(options.file.c_str(), W_OK) == 0)
    return absl::OkStatus();
  const fs::path directory = fs::path(options.file).parent_path() / ".";
  if (access(directory.c_str(), W_OK) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write ", options.file, ": ", std::strerror(errno)));
}

// It is no error if the file has gone.
absl::Status DeleteFile(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("cannot delete ", path, ": ", std::strerror(errno)));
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
  if (options.on_close.empty()) {
    if (!options.on_close_arguments.empty())
      return absl::InvalidArgumentError("--on-close-arg needs --on-close");
  } else if (options.keep_files != 0) {
    return absl::InvalidArgumentError(
        "--keep cannot follow the files that --on-close renames or moves; leave it out, and have "
        "that program delete the old ones");
  } else if (options.file == "-") {
    return absl::InvalidArgumentError("--on-close is for files: give -w a file's name");
  } else if (absl::Status status = Finisher::Check(options.on_close); !status.ok()) {
    return status;
  }
  return options.wait ? CheckDirectory(options) : absl::OkStatus();
}

absl::StatusOr<Output> Output::Open(const CaptureOptions& options) {
  Output output(options);
  if (!options.on_close.empty()) {
    std::vector<std::string> command = options.on_close_arguments;
    command.insert(command.begin(), options.on_close);
    output.finisher_ = std::make_unique<Finisher>(std::move(command));
  }
  if (absl::Status status = output.OpenNext(); !status.ok()) return status;
  return output;
}

bool Output::IsFullFor(size_t length, const pcapng::Loss* before) const {
  return options_.rotate_bytes != 0 && writer_->has_packets() &&
         writer_->SizeWith(length, before) > options_.rotate_bytes;
}

bool Output::rotates() const { return Rotates(options_); }

absl::Status Output::KeepFile() {
  if (options_.keep_files == 0) return absl::OkStatus();
  kept_.push_back(writer_->path());
  if (kept_.size() <= options_.keep_files) return absl::OkStatus();
  const std::string oldest = std::move(kept_.front());
  kept_.pop_front();
  return oldest == kept_.back() ? absl::OkStatus() : DeleteFile(oldest);
}

absl::Status Output::Rotate(std::span<const pcapng::Loss> losses) {
  const std::string path = writer_->path();
  const bool has_packets = writer_->has_packets();
  const bool has_losses = writer_->is_pcapng() && std::ranges::any_of(losses, &pcapng::Loss::any);
  absl::Status status = !has_packets && has_losses ? KeepFile() : absl::OkStatus();
  status.Update(Close(losses));
  if (options_.keep_files != 0 && !has_packets && !has_losses) status.Update(DeleteFile(path));
  return status.ok() ? OpenNext() : status;
}

absl::Status Output::Close(std::span<const pcapng::Loss> losses) {
  if (!writer_) return absl::OkStatus();
  for (const pcapng::Loss& loss : losses) writer_->CountLastLoss(loss);
  absl::Status status = writer_->Close();
  closed_packets_ += writer_->written_packets();
  if (finisher_) finisher_->Run(writer_->path());
  writer_.reset();
  return status;
}

std::string Output::NextInSeries() {
  std::string path =
      names_.Next(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()));
  std::error_code ignored;  // Opening the file gives the better error.
  if (fs::path(path).parent_path() != fs::path(options_.file).parent_path())
    fs::create_directories(fs::path(path).parent_path(), ignored);
  return path;
}

absl::Status Output::OpenNext() {
  const std::string path = rotates() ? NextInSeries() : options_.file;
  if (options_.rotate_seconds != 0) {
    // The periods do not drift, unless a file has ended early or a whole period late.
    const std::chrono::seconds period(options_.rotate_seconds);
    const Clock::time_point now = Clock::now();
    rotation_ = (rotation_ <= now && now - rotation_ < period ? rotation_ : now) + period;
  }
  absl::StatusOr<PcapWriter> writer = PcapWriter::Open(
      path,
      {.snap_length = options_.snap_length != 0 ? options_.snap_length : PcapWriter::kSnapLength,
       .append = options_.resume,
       .flow = options_.flow,
       .filter = options_.filter});
  if (writer.ok()) {
    writer_.emplace(*std::move(writer));
    return absl::OkStatus();
  }
  // A file without its header would spoil a series that is otherwise readable.
  std::error_code error;
  if (rotates() && fs::is_regular_file(path, error) && fs::is_empty(path, error))
    fs::remove(path, error);
  return writer.status();
}

}  // namespace nicd::ctl
