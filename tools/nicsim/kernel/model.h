// The whole model behind one lock: the program enters from one side, frames and faults from the
// other.
#pragma once

#include <net/if.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "tools/nicsim/kernel/context.h"

namespace nicsim {

class Model {
 public:
  // Both are called with the lock held.
  struct Hooks {
    // When a device is opened, and when Step's last `idle` or `has_rules` calls for more.
    std::function<void()> wake;
    std::function<void(const std::vector<Frame>&)> sent;  // With what port 0 sends.
  };

  struct Activity {
    size_t sent = 0;
    bool idle = true;  // No doorbell record needs watching.
    bool has_rules = false;
  };

  Model(const Options& options, const std::string& tree, Hooks hooks = {});

  // For the program, through interpose.cc.
  bool Present(int port);
  int Open(int port);  // Like open(2).
  void Close(int fd);
  int Execute(int fd, const Call& call);  // Returns 0 or an errno.
  bool AnswerNetdev(unsigned long request, ifreq& argument);

  // For the world outside, as in simulator.h. These throw Error.
  size_t Receive(std::span<const FrameView> frames, int port, bool lossless = false,
                 std::chrono::milliseconds patience = {});
  Activity Step();
  void KeepSent(bool keep);
  std::vector<Frame> TakeSent(int port);
  void Inject(const Fault& fault);
  void SetClock(uint64_t nanoseconds);
  void AdvanceClock(uint64_t nanoseconds);
  Stats GetStats(int port);
  std::vector<Rule> Rules(int port);
  std::vector<std::string> Violations();

 private:
  class Lock;

  struct Outbox {
    void Add(Frame frame);

    std::deque<Frame> frames;
    size_t bytes = 0;
  };

  Device& DeviceAt(int port);
  size_t ReceiveLocked(Device& device, std::span<const FrameView> frames, bool lossless);
  size_t StepLocked();
  void WakeIfNeeded();
  bool NeedsStepping() const;
  void SetLink(Device& device, bool up);
  void SetPresent(Device& device, bool present);

  const Options options_;
  const Profile profile_;
  const Hooks hooks_;

  std::mutex mutex_;
  ViolationLog violations_;
  Clock clock_;
  Permissions permissions_;
  uint64_t locked_bytes_ = 0;
  std::vector<std::unique_ptr<Device>> devices_;
  std::map<int, std::unique_ptr<Context>> contexts_;
  bool keep_sent_ = true;
  std::array<Outbox, 2> outboxes_;
  bool reported_idle_ = true;
  bool reported_rules_ = false;
};

}  // namespace nicsim
