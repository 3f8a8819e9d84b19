#include "daemon/control/attach/client_socket.h"

#include <csignal>
#include <ctime>

namespace nicd {
namespace {

// Interrupts this thread's waits in the kernel every millisecond, for as long as it exists.
class Impatience {
 public:
  Impatience() {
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
  Impatience(const Impatience&) = delete;
  ~Impatience() {
    if (created_) timer_delete(timer_);
  }

 private:
  timer_t timer_ = {};
  bool created_ = false;
};

}  // namespace

ClientSocket::~ClientSocket() {
  if (!fd_) return;
  const Impatience impatience;
  fd_.Reset();
}

ssize_t ClientSocket::Receive(void* message, size_t bytes, std::span<shm::Fd> fds) const {
  const Impatience impatience;
  return shm::ReceiveMessage(get(), message, bytes, fds);
}

void ClientSocket::Refuse(shm::Refusal refusal, std::string_view message) const {
  shm::Verdict verdict = {.refusal = refusal, .version = shm::kNewestVersion};
  message.copy(verdict.message, sizeof verdict.message - 1);
  static_cast<void>(shm::SendMessage(get(), &verdict, sizeof verdict));
}

}  // namespace nicd
