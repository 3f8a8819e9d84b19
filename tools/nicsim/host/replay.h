// Plays frames at a steady rate. The launcher has checked the capture and copied it into the tree,
// so that libpcap is not loaded into the program.
#pragma once

#include <chrono>
#include <fstream>
#include <optional>
#include <span>
#include <vector>

#include "tools/nicsim/host/launch.h"
#include "tools/nicsim/simulator.h"

namespace nicsim {

class ReplayWriter {
 public:
  explicit ReplayWriter(const std::string& tree);

  // Both throw Error.
  void Add(FrameView frame);
  void Finish();

 private:
  std::ofstream file_;
  uint64_t bytes_ = 0;
};

class Replay {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Replay(const std::string& tree, const Launch& launch);

  // Only the first call counts.
  void Start(Time now);

  // When Take will next have frames; nothing before the start and after the end.
  std::optional<Time> next() const { return next_; }

  // The frames that are due. They last until the next call.
  std::span<const FrameView> Take(Time now);

 private:
  bool Read(Frame& frame);

  const Launch& launch_;
  std::ifstream file_;
  bool started_ = false;
  uint64_t loops_done_ = 0;
  std::optional<Time> next_;
  std::vector<Frame> frames_;
  std::vector<FrameView> due_;
};

}  // namespace nicsim
