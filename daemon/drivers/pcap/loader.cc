#include "daemon/drivers/pcap/loader.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/text.h"
#include "daemon/util/log.h"
#include "daemon/util/worker.h"

namespace nicd::replay {

static_assert(software::kLongestStoredFrame <= Loader::kChunkBytes);

Loader::Loader(CaptureFile file, bool loop, software::LongestFrame longest_frame)
    : file_(std::move(file)),
      loop_(loop),
      longest_frame_(longest_frame),
      ring_(loop ? kResidentChunks : kChunksAhead),
      loaded_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      loader_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::StatusOr<std::unique_ptr<Loader>> Loader::Start(const std::string& path, bool loop) {
  NICD_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(path));
  if (file.is_fifo() && loop)
    return Invalid(Quoted(path), " is a FIFO, which cannot be read twice; leave out --loop");
  NICD_ASSIGN_OR_RETURN(const software::LongestFrame longest_frame, file.Survey());
  std::unique_ptr<Loader> loader(new Loader(std::move(file), loop, longest_frame));
  if (!loader->loaded_event_ || !loader->loader_event_) return SystemError("eventfd");
  NICD_ASSIGN_OR_RETURN(loader->thread_,
                        StartThread("nicd-loader", [self = loader.get()] { self->Run(); }));
  return loader;
}

Loader::~Loader() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  eventfd_write(loader_event_.get(), 1);
  thread_.join();
}

void Loader::Pop() {
  if (Front()->resident) {
    resident_ = true;
    played_ = 0;
    return;
  }
  ++played_;
  if (resident_) return;
  freed_.store(played_, std::memory_order_release);
  eventfd_write(loader_event_.get(), 1);
}

// Sleeps until `fd`, if there is one, or the loader's own event is readable.
bool Loader::Await(int fd) {
  if (stopping_) return false;
  std::array<pollfd, 2> fds = {{{loader_event_.get(), POLLIN}, {fd, POLLIN}}};
  poll(fds.data(), fds.size(), -1);
  eventfd_t ignored = 0;
  eventfd_read(loader_event_.get(), &ignored);
  return !stopping_;
}

bool Loader::OpenChunk() {
  if (open_ != nullptr) return true;
  while (loaded_ - freed_ == ring_.size()) {
    if (!Await(-1)) return false;
  }
  if (stopping_) return false;
  open_ = &ring_[loaded_ % ring_.size()];
  open_->bytes.clear();
  open_->bytes.reserve(kChunkBytes);
  open_->frames.clear();
  open_->due.clear();
  open_->then = Chunk::Then::kMore;
  return true;
}

void Loader::CloseChunk() {
  if (std::exchange(open_, nullptr) == nullptr) return;
  ++loaded_;
  eventfd_write(loaded_event_.get(), 1);
}

bool Loader::Append(const capture::Frame& frame) {
  const uint32_t length = software::StoredBytes(frame.size(), frame.wire_bytes);
  if (open_ != nullptr &&
      (open_->bytes.size() + length > kChunkBytes || open_->frames.size() == kChunkFrames)) {
    CloseChunk();
  }
  if (!OpenChunk()) return false;
  open_->bytes.resize(open_->bytes.size() + length);
  const std::span<uint8_t> stored = std::span(open_->bytes).last(length);
  frame.CopyTo(stored);
  uint16_t flags = shm::kTimeValid;
  if (frame.snapped() || length < frame.size())
    flags |= software::MarkTruncated(stored, frame.wire_bytes);
  open_->frames.push_back({stored.data(), frame.nanoseconds, length, flags});
  open_->due.push_back(timeline_.Advance(frame.nanoseconds));
  return true;
}

absl::Status Loader::ReadLap(bool first) {
  lap_frames_ = 0;
  timeline_ = {};
  NICD_ASSIGN_OR_RETURN(capture::Reader reader, file_.Read([this](int fd) {
    CloseChunk();
    return Await(fd);
  }));
  while (!stopping_) {
    const absl::StatusOr<std::optional<capture::Frame>> next = reader.Next();
    if (!next.ok()) {
      return absl::DataLossError(absl::StrCat(Quoted(file_.path()), " is damaged after ",
                                              lap_frames_, " packets: ", next.status().message()));
    }
    const std::optional<capture::Frame>& frame = *next;
    if (!frame) break;
    if (capture::IsConvertible(frame->link_type)) {
      if (!Append(*frame)) break;
      ++lap_frames_;
      if (timeline_.steps() > clock_steps_ && clock_steps_++ == 0)
        log::Warn(Quoted(file_.path()), ": its clock steps at packet ", lap_frames_);
    } else if (first) {
      skipped_link_type_ = frame->link_type;
      if (skipped_++ > 0) continue;
      log::Warn(Quoted(file_.path()), ": skipping frames of ",
                capture::DescribeUnconvertible(frame->link_type));
    }
  }
  return absl::OkStatus();
}

std::vector<std::string> Loader::Notes() const {
  std::vector<std::string> notes;
  if (skipped_ > 0) {
    notes.push_back(absl::StrCat("skipped ", skipped_.load(), " frame(s), the last of ",
                                 capture::DescribeUnconvertible(skipped_link_type_)));
  }
  if (clock_steps_ > 0) {
    notes.push_back(absl::StrCat("the file's clock steps ", clock_steps_.load(),
                                 " time(s), back or by over a day; --speed does not wait there"));
  }
  return notes;
}

void Loader::Run() {
  for (bool first_lap = true, again = true; again; first_lap = false) {
    const absl::Status status = ReadLap(first_lap);
    if (stopping_ || !OpenChunk()) return;
    again = false;
    if (!status.ok()) {
      log::Warn(status.message());
      damage_ = status;
      open_->then = Chunk::Then::kDamage;
    } else if (!loop_ || lap_frames_ == 0) {
      open_->then = Chunk::Then::kEnd;
    } else {
      // The next lap begins one average interval after this one's last frame.
      const uint64_t span = timeline_.elapsed();
      open_->then = Chunk::Then::kNextLap;
      open_->lap_nanoseconds = span + (span > 0 ? span / (lap_frames_ - 1) : kMillisecond);
      open_->resident = first_lap && loaded_ < ring_.size();
      again = !open_->resident;
    }
    CloseChunk();
  }
}

}  // namespace nicd::replay
