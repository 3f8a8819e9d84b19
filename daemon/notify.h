// Tells systemd, if it started us, that the daemon is ready and that it is still alive.
#pragma once

#include <vector>

#include "daemon/dataplane/poller_set.h"
#include "daemon/util/event_loop.h"

namespace nicd {

class Notifier {
 public:
  // Until Started, it keeps asking for more time, since large pools can take minutes to restore.
  Notifier(EventLoop& loop, const PollerSet& pollers);
  void Started();

  static void Ready();
  static void Reloading();
  static void Stopping();

 private:
  void AskForTime();
  void Beat();

  EventLoop& loop_;
  const PollerSet& pollers_;
  Nanos interval_ = 0;
  std::vector<uint64_t> tickets_;  // By poller.
  EventLoop::Handle start_timer_;
  EventLoop::Handle beat_timer_;
};

}  // namespace nicd
