// A network with no way out.
#pragma once

#include <string>
#include <vector>

#include "shm/fd.h"
#include "tests/support/frames.h"
#include "tests/support/process.h"

namespace nicd::test {

// While this lives, the calling thread and the processes it starts are in a new network namespace
// with one veth pair. The kernel owns kNear, which has the addresses that FrameBuilder sends to.
// The test plays the rest of the world, silent unless told, at kFar.
class Network {
 public:
  static constexpr char kNear[] = "near";
  static constexpr char kFar[] = "far";

  // If not, skip with "needs root: a network namespace".
  static bool Available();

  Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // Runs ip(8), and throws if it fails.
  static void Ip(const Args& arguments);

  // A file of this namespace's /proc/net.
  static std::string Proc(const std::string& name);

  void Send(Bytes frame) const;

  // Every frame that has left kNear so far.
  const std::vector<Frame>& Seen();

 private:
  shm::Fd home_;
  shm::Fd wire_;
  std::vector<Frame> seen_;
};

}  // namespace nicd::test
