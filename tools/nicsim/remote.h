// A client of `nicsim --control SOCKET -- PROGRAM`.
#pragma once

#include <memory>

#include "tools/nicsim/simulator.h"

namespace nicsim {

class Remote final : public Simulator {
 public:
  // Waits up to `patience` for the program to start listening.
  explicit Remote(const std::string& socket_path,
                  std::chrono::milliseconds patience = std::chrono::seconds(10));
  ~Remote() override;

  std::vector<Frame> TakeSent(int port = 0) override;
  void Inject(const Fault& fault) override;
  void SetClock(uint64_t nanoseconds) override;
  void AdvanceClock(uint64_t nanoseconds) override;
  Stats GetStats(int port = 0) override;
  std::vector<Rule> Rules(int port = 0) override;
  std::vector<std::string> Violations() override;

 private:
  class Connection;

  // Any number of frames: they travel in pieces of about 256 KiB, and blocks end with a piece.
  size_t Offer(std::span<const FrameView> frames, int port, Delivery delivery) override;

  std::unique_ptr<Connection> connection_;
};

}  // namespace nicsim
