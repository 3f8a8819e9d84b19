#include "daemon/notify.h"

#include <systemd/sd-daemon.h>

namespace nicd {

Notifier::Notifier(EventLoop& loop, const PollerSet& pollers) : loop_(loop), pollers_(pollers) {
  uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  interval_ = static_cast<Nanos>(microseconds) * kMicrosecond / 4;
  Beat();
}

void Notifier::Ready() { sd_notify(0, "READY=1"); }
void Notifier::Reloading() { sd_notify(0, "RELOADING=1"); }
void Notifier::Stopping() { sd_notify(0, "STOPPING=1"); }

// A stuck poller never answers, and then systemd hears nothing more from us.
void Notifier::Beat() {
  for (const auto& poller : pollers_.all()) poller->Run([] {});
  sd_notify(0, "WATCHDOG=1");
  timer_ = loop_.After(interval_, [this] { Beat(); });
}

}  // namespace nicd
