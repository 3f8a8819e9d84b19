#include "daemon/notify.h"

#include <systemd/sd-daemon.h>

#include <algorithm>

namespace nicd {

Notifier::Notifier(EventLoop& loop, const PollerSet& pollers)
    : loop_(loop), pollers_(pollers), tickets_(pollers.all().size()) {
  start_timer_ = loop_.After(kSecond, [this] { AskForTime(); });
  uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  interval_ = static_cast<Nanos>(microseconds) * kMicrosecond / 4;
  Beat();
}

void Notifier::AskForTime() {
  sd_notify(0, "EXTEND_TIMEOUT_USEC=30000000");
  start_timer_ = loop_.After(kSecond, [this] { AskForTime(); });
}

void Notifier::Started() {
  start_timer_ = {};
  Ready();
}

void Notifier::Ready() { sd_notify(0, "READY=1"); }
void Notifier::Reloading() { sd_notify(0, "RELOADING=1"); }
void Notifier::Stopping() { sd_notify(0, "STOPPING=1"); }

// A stuck poller never answers, and then systemd hears nothing more from us.
void Notifier::Beat() {
  const auto has_answered = [this](const auto& poller) {
    return poller->HasAnswered(tickets_[poller->id()]);
  };
  if (std::ranges::all_of(pollers_.all(), has_answered)) {
    sd_notify(0, "WATCHDOG=1");
    for (const auto& poller : pollers_.all()) tickets_[poller->id()] = poller->Post();
  }
  beat_timer_ = loop_.After(interval_, [this] { Beat(); });
}

}  // namespace nicd
