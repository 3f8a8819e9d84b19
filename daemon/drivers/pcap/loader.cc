#include "daemon/drivers/pcap/loader.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/util/log.h"
#include "daemon/util/text.h"
#include "daemon/util/worker.h"

namespace nicd::replay {

static_assert(CaptureFile::kMaxFrameBytes <= Loader::kChunkBytes);

Loader::Loader(std::unique_ptr<CaptureFile> file, bool loop)
    : file_(std::move(file)),
      loop_(loop),
      ring_(loop ? kResidentChunks : kChunksAhead),
      loaded_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      loader_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  file_->OnEmpty([this](int fd) {
    CloseChunk();
    return Await(fd);
  });
}

absl::StatusOr<std::unique_ptr<Loader>> Loader::Start(const std::string& path, bool loop) {
  NICD_ASSIGN_OR_RETURN(auto file, CaptureFile::Open(path));
  if (!file->is_fifo()) {
    NICD_RETURN_IF_ERROR(file->Begin());
  } else if (loop) {
    return Invalid(Quoted(path), " is a FIFO, which cannot be read twice; leave out --loop");
  }
  std::unique_ptr<Loader> loader(new Loader(std::move(file), loop));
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
  open_->then = Chunk::Then::kMore;
  return true;
}

void Loader::CloseChunk() {
  if (std::exchange(open_, nullptr) == nullptr) return;
  ++loaded_;
  eventfd_write(loaded_event_.get(), 1);
}

bool Loader::Append(const Record& record) {
  const auto length = static_cast<uint32_t>(record.header.size() + record.body.size());
  if (open_ != nullptr &&
      (open_->bytes.size() + length > kChunkBytes || open_->frames.size() == kChunkFrames)) {
    CloseChunk();
  }
  if (!OpenChunk()) return false;
  std::vector<uint8_t>& bytes = open_->bytes;
  const auto flags =
      static_cast<uint16_t>(shm::kTimeValid | (record.truncated ? shm::kTruncated : 0));
  open_->frames.push_back({bytes.data() + bytes.size(), record.nanoseconds, length, flags});
  bytes.insert(bytes.end(), record.header.begin(), record.header.end());
  bytes.insert(bytes.end(), record.body.begin(), record.body.end());
  return true;
}

absl::Status Loader::ReadLap() {
  lap_frames_ = latest_ = 0;
  earliest_ = UINT64_MAX;
  NICD_RETURN_IF_ERROR(file_->Begin());
  for (;; ++lap_frames_) {
    const absl::StatusOr<std::optional<Record>> next = file_->Next();
    if (!next.ok()) {
      return absl::DataLossError(absl::StrCat(Quoted(file_->path()), " is damaged after ",
                                              lap_frames_, " packets: ", next.status().message()));
    }
    const std::optional<Record>& record = *next;
    if (!record || !Append(*record)) return absl::OkStatus();
    earliest_ = std::min(earliest_, record->nanoseconds);
    latest_ = std::max(latest_, record->nanoseconds);
  }
}

void Loader::Run() {
  for (bool first_lap = true, again = true; again; first_lap = false) {
    const absl::Status status = ReadLap();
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
      const uint64_t span = latest_ - earliest_;
      open_->then = Chunk::Then::kNextLap;
      open_->lap_nanoseconds = span + (span > 0 ? span / (lap_frames_ - 1) : kMillisecond);
      open_->resident = first_lap && loaded_ < ring_.size();
      again = !open_->resident;
    }
    CloseChunk();
  }
}

}  // namespace nicd::replay
