#include "tools/nicctl/stop.h"

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>

#include "absl/time/time.h"

namespace nicd::ctl {
namespace {

constexpr int kStopSignals[] = {SIGINT, SIGTERM, SIGHUP};

// When a signal asked for a stop, on the monotonic clock; 0 until then.
std::atomic<int64_t> stop_requested_ns = 0;

int64_t Now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

void RequestStop(int /*signal*/) { stop_requested_ns = Now(); }

// The second signal has to be a second later, because some programs, such as timeout(1), deliver
// each signal twice.
void RequestStopOrExit(int signal) {
  const int64_t now = Now();
  int64_t first = 0;
  if (!stop_requested_ns.compare_exchange_strong(first, now) && now - first > 1'000'000'000) {
    _exit(128 + signal);
  }
}

}  // namespace

void CatchStopSignals(OnStop on_stop) {
  const bool finish = on_stop == OnStop::kFinishOutput;
  struct sigaction stop = {};
  stop.sa_handler = finish ? RequestStopOrExit : RequestStop;
  stop.sa_flags = finish ? SA_RESTART : 0;
  for (const int signal : kStopSignals) {
    struct sigaction before = {};
    sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal, &stop, nullptr);
  }
  // These become errors from write().
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool StopRequested() { return stop_requested_ns != 0; }

// Signals stay blocked from the check until the sleep, so that none can fall between them.
bool SleepUntilReadableOrStopped(int fd, int output,
                                 std::chrono::steady_clock::time_point deadline) {
  const timespec left =
      absl::ToTimespec(absl::FromChrono(std::max(deadline - std::chrono::steady_clock::now(), {})));
  sigset_t stop_signals, before;
  sigemptyset(&stop_signals);
  for (const int signal : kStopSignals) sigaddset(&stop_signals, signal);
  pthread_sigmask(SIG_BLOCK, &stop_signals, &before);
  pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = output}};
  if (stop_requested_ns == 0) ppoll(watched, std::size(watched), &left, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return (watched[1].revents & (POLLERR | POLLHUP)) == 0;
}

}  // namespace nicd::ctl
