// A whole card behind one lock: its ports, the cable between them, and all that a test can do to
// it from outside. A subclass adds the side that drivers talk to.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "tools/nicsim/card/port.h"

namespace nicsim {

class Board {
 public:
  Board(const Board&) = delete;
  virtual ~Board() = default;

  // As in simulator.h. These throw Error.
  size_t Receive(std::span<const FrameView> frames, int port, bool lossless = false,
                 std::chrono::milliseconds patience = {});
  void KeepSent(bool keep);
  std::vector<Frame> TakeSent(int port);
  void Inject(const Fault& fault);
  void SetClock(uint64_t nanoseconds);
  void AdvanceClock(uint64_t nanoseconds);
  Stats GetStats(int port);
  std::vector<Rule> Rules(int port);
  std::vector<std::string> Violations();

 protected:
  // Drivers order their accesses against a card's with fences, which ThreadSanitizer does not
  // follow. So it is told to ignore the model's reads and writes, as it never sees a card's.
  class Lock {
   public:
    explicit Lock(Board& board);
    ~Lock();

   private:
    std::lock_guard<std::mutex> guard_;
  };

  explicit Board(const Options& options);

  // The rest is called with the lock held.

  // Does what the card does unasked. Returns the number of frames sent and RDMA requests executed.
  size_t Step();
  bool NeedsStepping() const;
  void FinishCompletions();

  // Whether the function behind a port works. Frames for one that does not are lost.
  virtual bool Alive(int port) const = 0;
  // For a fault that lies on the drivers' side, or whose effect on the port they must hear of.
  virtual void OnFault(const Fault& fault) = 0;
  virtual void OnSent(int /*port*/, const std::vector<Frame>& /*frames*/) {}
  // After anything from outside that may have written completions.
  virtual void AfterActivity() = 0;
  virtual std::vector<Rule> ListRules(int port) const = 0;

  const Options options_;
  const Profile profile_;
  ViolationLog violations_;
  Clock clock_;
  std::vector<std::unique_ptr<Port>> ports_;

 private:
  struct Outbox {
    void Add(Frame frame);

    std::deque<Frame> frames;
    size_t bytes = 0;
  };

  size_t Arrive(int port, std::span<const FrameView> frames, bool lossless);

  std::mutex mutex_;
  FailingCreations creations_;
  bool keep_sent_ = true;
  std::array<Outbox, 2> outboxes_;
};

}  // namespace nicsim
