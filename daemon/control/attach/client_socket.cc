#include "daemon/control/attach/client_socket.h"

#include <csignal>
#include <ctime>

namespace nicd {
namespace {

// Interrupts this thread's waits in the kernel every millisecond, for as long as it exists.
class ScopedInterruptTimer {
 public:
  ScopedInterruptTimer() {
    [[maybe_unused]] static const int installed = [] {
      struct sigaction action = {};
      action.sa_handler = [](int) {};
      action.sa_flags = SA_RESTART;
      return sigaction(SIGRTMIN, &action, nullptr);
    }();
    sigevent event = {.sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    created_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    constexpr timespec kInterval = {.tv_nsec = 1'000'000};
    const itimerspec setting = {kInterval, kInterval};
    if (created_) timer_settime(timer_, 0, &setting, nullptr);
  }
  ScopedInterruptTimer(const ScopedInterruptTimer&) = delete;
  ~ScopedInterruptTimer() {
    if (created_) timer_delete(timer_);
  }

 private:
  timer_t timer_ = {};
  bool created_ = false;
};

}  // namespace

ClientSocket::~ClientSocket() {
  if (!fd_) return;
  const ScopedInterruptTimer interrupt_timer;
  fd_.Reset();
}

ssize_t ClientSocket::Receive(void* message, size_t bytes, std::span<shm::Fd> fds) const {
  const ScopedInterruptTimer interrupt_timer;
  return shm::ReceiveMessage(get(), message, bytes, fds);
}

void ClientSocket::Refuse(shm::Refusal refusal, std::string_view message) const {
  shm::AttachReply reply = {.refusal = refusal, .version = shm::kNewestVersion};
  message.copy(reply.message, sizeof reply.message - 1);
  static_cast<void>(shm::SendMessage(get(), &reply, sizeof reply));
}

}  // namespace nicd
