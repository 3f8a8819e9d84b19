// A pinned child process that runs one round at a time, and sleeps while others have their turn.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "shm/fd.h"

namespace nicd::bench {

struct Order {
  enum class Kind : uint32_t {
    kTime,
    kTimeWhole,  // With the client's side.
    kCountInstructions,
    kLatency,
    kSleepingLatency,
    kStop,
  };
  Kind kind = Kind::kTime;
  uint32_t bytes = 0;
  uint64_t packets = 0;
  uint32_t burst = 0;      // How many are waiting at each look.
  bool cold = false;       // They were put there by the other core.
  bool then_idle = false;  // One more look, which finds nothing, is on the clock.
};

struct Outcome {
  double per_packet = 0;  // Ticks, instructions or nanoseconds.
  double p50 = 0;         // Of the latency.
  double p99 = 0;
  double p999 = 0;
};

// What a worker runs. It is made in the child.
class Role {
 public:
  virtual ~Role() = default;
  virtual Outcome Round(const Order& order) = 0;
};
using RoleMaker = std::function<std::unique_ptr<Role>()>;

class Worker {
 public:
  // The child's output is shown only if it fails.
  Worker(std::string name, uint32_t core, const RoleMaker& make);
  Worker(const Worker&) = delete;
  ~Worker();

  // The first Wait is for the role to be made.
  void Send(const Order& order);
  Outcome Wait();
  Outcome Run(const Order& order) {
    Send(order);
    return Wait();
  }

 private:
  std::string name_;
  shm::Fd socket_;
  shm::Fd output_;
  pid_t pid_;
};

}  // namespace nicd::bench
