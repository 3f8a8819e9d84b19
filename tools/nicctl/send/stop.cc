#include "tools/nicctl/send/stop.h"

#include <atomic>
#include <csignal>

namespace nicd::ctl {
namespace {

std::atomic<bool> stop_requested = false;

}  // namespace

void CatchStopSignals() {
  struct sigaction stop = {};
  stop.sa_handler = [](int) { stop_requested = true; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before = {};
    sigaction(signal, &stop, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (under_nohup) sigaction(signal, &before, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

bool StopRequested() { return stop_requested; }

}  // namespace nicd::ctl
