#include "tests/e2e/observe/observe.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

namespace nicd::test {

std::optional<std::vector<uint64_t>> SystemCallsDuring(pid_t thread,
                                                       const std::function<void()>& action) {
  std::vector<uint64_t> calls;
  std::promise<bool> attached;
  std::jthread tracer([&](const std::stop_token& done) {
    int status = 0;
    const bool tracing = ptrace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD) == 0 &&
                         ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0 &&
                         waitpid(thread, &status, __WALL) == thread &&
                         ptrace(PTRACE_SYSCALL, thread, 0, 0) == 0;
    attached.set_value(tracing);
    if (!tracing) return;
    const auto stopped = [&] { return waitpid(thread, &status, __WALL | WNOHANG) == thread; };
    for (bool last = false; !last;) {
      while (!stopped()) {
        if (done.stop_requested() && !std::exchange(last, true)) {
          ptrace(PTRACE_INTERRUPT, thread, 0, 0);
        }
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
      if (!WIFSTOPPED(status)) return;
      __ptrace_syscall_info info = {};
      ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info);
      if (info.op == PTRACE_SYSCALL_INFO_ENTRY) calls.push_back(info.entry.nr);
      ptrace(last ? PTRACE_DETACH : PTRACE_SYSCALL, thread, 0, 0);
    }
  });
  if (!attached.get_future().get()) return std::nullopt;
  action();
  tracer.request_stop();
  tracer.join();
  return calls;
}

Args AllocationCounter::environment() const {
  return {"LD_PRELOAD=" + Runfile("tests/e2e/observe/count_allocations.so"),
          "ALLOCATION_COUNTS=" + dir_ / "counts"};
}

uint64_t AllocationCounter::Of(pid_t thread) const {
  const shm::Fd file(Checked(open((dir_ / "counts").c_str(), O_RDONLY | O_CLOEXEC), "open"));
  uint64_t count = 0;
  Checked(pread(file.get(), &count, sizeof count, static_cast<off_t>(thread * sizeof count)),
          "pread");
  return count;
}

}  // namespace nicd::test
