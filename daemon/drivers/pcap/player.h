// The poller's task that offers a loader's frames to the stage, each when its time has come.
#pragma once

#include "daemon/drivers/pcap/loader.h"

namespace nicd::replay {

class Player final : public Task {
 public:
  // With a `speed` of 0 it waits for the slowest reader; with any other it waits for none.
  Player(Poller& poller, Loader& loader, software::Stage& stage, double speed)
      : poller_(poller), loader_(loader), stage_(stage), speed_(speed) {}

  // --- On the poller.

  void SetPlaying(bool playing);
  std::optional<shm::EndReason> ended() const { return ended_; }
  // How long until the next frame is due; 0 if none is waiting for its time.
  Nanos Pause();

  bool Poll() override;
  int wake_fd() const override { return loader_.loaded_fd(); }
  Nanos Arm() override;
  void Woken() override;

 private:
  // A frame's place in the file's time, and when it was played.
  struct Origin {
    uint64_t recorded;
    Nanos played;
  };

  Nanos DueAt(uint64_t time_in_lap);
  void Leave(const Chunk& chunk);

  Poller& poller_;
  Loader& loader_;
  software::Stage& stage_;
  const double speed_;

  bool playing_ = false;
  size_t position_ = 0;  // In the loader's front chunk.
  uint64_t time_shift_ = 0;
  std::optional<Origin> origin_;
  Nanos retry_ = 0;
  std::optional<shm::EndReason> ended_;
};

}  // namespace nicd::replay
