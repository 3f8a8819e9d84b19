// A thread that reads a capture ahead of the poller, into a bounded ring of chunks.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "capture/timeline.h"
#include "daemon/drivers/pcap/capture_file.h"
#include "daemon/drivers/software/stage.h"

namespace nicd::replay {

struct Chunk {
  // What follows this chunk's frames.
  enum class Then { kMore, kNextLap, kEnd, kDamage };

  std::vector<uint8_t> bytes;  // Never grows past its first capacity, since `frames` point here.
  std::vector<software::Frame> frames;
  std::vector<uint64_t> due;  // For each frame, the time since the lap began.
  Then then = Then::kMore;
  // With kNextLap: what the next lap adds to the times, and whether the ring holds the whole file.
  uint64_t lap_nanoseconds = 0;
  bool resident = false;
};

class Loader {
 public:
  static constexpr size_t kChunkBytes = 1 << 20;
  static constexpr size_t kChunkFrames = kChunkBytes / 64;
  static constexpr size_t kChunksAhead = 4;
  static constexpr size_t kResidentChunks = 64;  // A looped file that fits is read only once.

  // A regular file's header is checked before this returns.
  static absl::StatusOr<std::unique_ptr<Loader>> Start(const std::string& path, bool loop);
  ~Loader();

  software::LongestFrame longest_frame() const { return longest_frame_; }
  // What it has passed over so far.
  std::vector<std::string> Notes() const;

  // Valid once a chunk with kDamage has been seen.
  const absl::Status& damage() const { return damage_; }

  // --- On the poller.

  // The chunk to play, or null if it is not read yet; then loaded_fd will become readable.
  const Chunk* Front() const {
    return played_ < loaded_.load(std::memory_order_acquire) ? &ring_[played_ % ring_.size()]
                                                             : nullptr;
  }
  void Pop();
  int loaded_fd() const { return loaded_event_.get(); }

 private:
  Loader(CaptureFile file, bool loop, software::LongestFrame longest_frame);

  void Run();
  absl::Status ReadLap(bool first);
  bool Append(const capture::Frame& frame);
  bool OpenChunk();
  void CloseChunk();
  bool Await(int fd);

  const CaptureFile file_;
  const bool loop_;
  const software::LongestFrame longest_frame_;
  std::vector<Chunk> ring_;
  shm::Fd loaded_event_;
  shm::Fd loader_event_;  // A chunk is free, or the loader should stop.
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> loaded_ = 0;
  std::atomic<uint64_t> freed_ = 0;
  // In the first lap.
  std::atomic<uint64_t> clock_steps_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
  std::atomic<uint32_t> skipped_link_type_ = 0;

  // The poller's.
  uint64_t played_ = 0;
  bool resident_ = false;

  // The thread's.
  Chunk* open_ = nullptr;
  uint64_t lap_frames_ = 0;
  capture::Timeline timeline_;
  absl::Status damage_;

  std::thread thread_;
};

}  // namespace nicd::replay
