// Tells systemd, if it started us, that the daemon is ready and that it is still alive.
#pragma once

#include "daemon/dataplane/poller_set.h"
#include "daemon/util/event_loop.h"

namespace nicd {

class Notifier {
 public:
  Notifier(EventLoop& loop, const PollerSet& pollers);

  static void Ready();
  static void Reloading();
  static void Stopping();

 private:
  void Beat();

  EventLoop& loop_;
  const PollerSet& pollers_;
  Nanos interval_ = 0;
  EventLoop::Handle timer_;
};

}  // namespace nicd
