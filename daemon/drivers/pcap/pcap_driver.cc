#include "daemon/drivers/pcap/pcap_driver.h"

#include <filesystem>

#include "capture/names.h"
#include "daemon/drivers/pcap/player.h"

namespace nicd::replay {
namespace {

constexpr double kSlowest = 1e-6;
constexpr double kFastest = 1e6;
constexpr uint32_t kMostAwaitedReaders = 4096;
constexpr Nanos kNotablePause = 10 * kSecond;

class PcapDriver final : public Driver {
 public:
  PcapDriver(Poller& poller, Options options, std::unique_ptr<Loader> loader)
      : poller_(poller), options_(std::move(options)), loader_(std::move(loader)) {}

  ~PcapDriver() override {
    if (added_) poller_.Remove(player_);
  }

  absl::Status Start() {
    NICD_RETURN_IF_ERROR(poller_.Add(player_));
    added_ = true;
    CountReaders(0);
    return absl::OkStatus();
  }

  InterfaceInfo Describe() override {
    const bool paced = options_.speed > 0;
    return {.driver = "pcap",
            .health = Health(),
            .rx_mode = paced ? "paced" : "lossless",
            .rx_mode_reason = paced ? absl::StrCat(options_.speed, " times the recorded pace")
                                    : "as fast as the slowest reader",
            .notes = Notes()};
  }

  InterfaceCounters ReadCounters() override { return {}; }
  HostPort* host_port() override { return nullptr; }

  absl::StatusOr<QueuePlan> Plan(const FlowOptions& options) override {
    return stage_.Plan(options, loader_->longest_frame());
  }

  absl::StatusOr<std::unique_ptr<Receiver>> Open(const FlowOptions& options,
                                                 Queues queues) override {
    return stage_.Open(options, queues);
  }

  void CountReaders(int change) override {
    readers_ += change;
    begun_ |= readers_ >= options_.wait_readers;
    const bool like_a_wire = options_.speed > 0 && options_.wait_readers == 0;
    poller_.Run([&] { player_.SetPlaying(begun_ && (readers_ > 0 || like_a_wire)); });
  }

 private:
  std::vector<std::string> Notes() {
    std::vector<std::string> notes = loader_->Notes();
    Nanos pause = 0;
    poller_.Run([&] { pause = player_.Pause(); });
    if (pause > kNotablePause)
      notes.push_back(absl::StrCat("its next frame is due in ", pause / kSecond, " s"));
    return notes;
  }

  absl::Status Health() const {
    std::optional<shm::EndReason> ended;
    poller_.Run([&] { ended = player_.ended(); });
    if (!ended) return absl::OkStatus();
    if (ended == shm::EndReason::kInputDamaged) return loader_->damage();
    return Refused("the file has been played to its end");
  }

  Poller& poller_;
  const Options options_;
  const std::unique_ptr<Loader> loader_;
  software::Stage stage_{std::array{&poller_}, shm::Clock::kCapture, std::nullopt};
  Player player_{poller_, *loader_, stage_, options_.speed};
  bool added_ = false;
  bool begun_ = false;
  uint32_t readers_ = 0;
};

absl::Status CheckNumbers(const Options& options) {
  const bool sensible_speed = options.speed >= kSlowest && options.speed <= kFastest;
  if (options.speed != 0 && !sensible_speed) {
    return Invalid("--speed must be from 0.000001 to 1000000, not ", options.speed);
  }
  if (options.wait_readers > kMostAwaitedReaders) {
    return Invalid("--wait-readers can be at most ", kMostAwaitedReaders);
  }
  return absl::OkStatus();
}

}  // namespace

Demand DemandOf(const Options& options) {
  std::error_code unknown;  // The size then reads as the largest.
  const uint64_t filled =
      capture::HasCompressedSuffix(options.path)
          ? Loader::kResidentChunks
          : std::filesystem::file_size(options.path, unknown) / Loader::kChunkBytes;
  constexpr uint64_t kBytesPerFrame = sizeof(software::Frame) + sizeof(uint64_t);
  const uint64_t chunks = std::min<uint64_t>(
      2 * filled + 2, options.loop ? Loader::kResidentChunks : Loader::kChunksAhead);
  return {
      .heap_bytes = (chunks + 1) * (Loader::kChunkBytes + Loader::kChunkFrames * kBytesPerFrame),
      .threads = 1,
      .descriptors = 3,
      .mappings = 2 * chunks};
}

absl::Status CheckFile(const Options& options) {
  NICD_RETURN_IF_ERROR(CheckNumbers(options));
  std::error_code ignored;
  if (std::filesystem::is_fifo(options.path, ignored)) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(const CaptureFile file, CaptureFile::Open(options.path));
  return file.Survey().status();
}

absl::StatusOr<std::unique_ptr<Driver>> OpenDriver(const DriverContext& context,
                                                   const Options& options) {
  NICD_RETURN_IF_ERROR(CheckNumbers(options));
  NICD_ASSIGN_OR_RETURN(auto loader, Loader::Start(options.path, options.loop));
  auto driver = std::make_unique<PcapDriver>(*context.pollers.Place(1, std::nullopt).front(),
                                             options, std::move(loader));
  NICD_RETURN_IF_ERROR(driver->Start());
  return std::unique_ptr<Driver>(std::move(driver));
}

}  // namespace nicd::replay
