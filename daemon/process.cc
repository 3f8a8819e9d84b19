#include "daemon/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <latch>

#include "base/text.h"
#include "daemon/util/worker.h"

namespace nicd {

absl::StatusOr<shm::Fd> ClaimDirectory(const std::string& path, mode_t mode,
                                       absl::string_view flag) {
  std::error_code error;
  const mode_t mask = umask(022);
  if (std::filesystem::create_directories(path, error)) chmod(path.c_str(), mode);
  umask(mask);
  // A private file, since anyone who can open the directory could lock that.
  shm::Fd lock(error ? -1
                     : open(absl::StrCat(path, "/", flag.substr(2), ".lock").c_str(),
                            O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) {
    const std::string cause = error ? error.message() : ErrorText(errno);
    return Refused("cannot use the directory ", Quoted(path), ": ", cause,
                   "; run as a user who can, or choose another with ", flag);
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return Refused("another nicd is already running in ", Quoted(path),
                   "; stop it, or choose another ", flag);
  }
  return lock;
}

absl::StatusOr<shm::Fd> TakeOverSignals() {
  signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  shm::Fd fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return SystemError("signalfd");
  return fd;
}

void ShareOneHeap() { mallopt(M_ARENA_MAX, 1); }

absl::Status ProbeThreads(size_t count) {
  std::latch finish(1);
  std::vector<std::thread> threads;
  threads.reserve(count);
  absl::Status status;
  while (threads.size() < count && status.ok()) {
    absl::StatusOr<std::thread> thread = StartThread("nicd", [&finish] { finish.wait(); });
    status = thread.status();
    if (thread.ok()) threads.push_back(*std::move(thread));
  }
  finish.count_down();
  for (std::thread& thread : threads) thread.join();
  return status;
}

void AvoidCores(std::span<const uint32_t> cores) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  for (const uint32_t core : cores) CPU_CLR(core, &allowed);
  if (CPU_COUNT(&allowed) > 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace nicd
