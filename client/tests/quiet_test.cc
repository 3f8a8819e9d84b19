// A spinning reader, under a seccomp filter that traps every system call. The linker gives the
// library our clock and counts its allocations.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "client/tests/fixture.h"

namespace {

enum Outcome { kQuiet, kSystemCall, kAllocation, kWrongResult, kNoSeccomp };

bool watching = false;
int64_t now_ns = 0;

}  // namespace

extern "C" {
void* __real_malloc(size_t);
void* __real_calloc(size_t, size_t);
int __real_clock_gettime(clockid_t, timespec*);

void* __wrap_malloc(size_t bytes) {
  if (watching) _exit(kAllocation);
  return __real_malloc(bytes);
}

void* __wrap_calloc(size_t count, size_t bytes) {
  if (watching) _exit(kAllocation);
  return __real_calloc(count, bytes);
}

int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  __real_clock_gettime(clock, time);  // To be trapped, if it is a system call.
  if (watching) now_ns += 10'000;
  *time = {.tv_sec = now_ns / 1'000'000'000, .tv_nsec = now_ns % 1'000'000'000};
  return 0;
}
}

namespace nicd::test {
namespace {

bool TrapSystemCalls() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
  };
  const sock_fprog program = {.len = std::size(filter), .filter = filter};
  signal(SIGSYS, [](int) { _exit(kSystemCall); });
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// Runs in a child, whose exit also removes the fake daemon's thread.
Outcome SpinWithPauses(FakeDaemon& daemon, int64_t pause_ns) {
  daemon.Start();
  const nicd_options options = daemon.options();
  nicd_reader* reader = nullptr;
  if (nicd_attach("feed", &options, &reader, nullptr) != NICD_OK) return kWrongResult;
  const std::unique_ptr<Peer> peer = daemon.TakePeer();
  daemon.Stop();
  const std::vector batch = {Link(0, shm::kMore), Link(1),
                             shm::GapDescriptor(shm::GapReason::kQuota, 1)};
  if (!TrapSystemCalls()) _exit(kNoSeccomp);
  watching = true;
  for (int i = 0; i < 2000; ++i) {
    nicd_entry entries[8];
    peer->Send(batch);
    if (nicd_receive_spin(reader, entries, 8, NICD_FOREVER) != 3 ||
        (i % 2 == 0 ? nicd_release(reader, entries, 3) : nicd_release_all(reader)) != NICD_OK ||
        nicd_receive_spin(reader, entries, 8, i % 500 == 0 ? pause_ns : 0) != 0) {
      _exit(kWrongResult);
    }
  }
  _exit(kQuiet);
}

int InChild(int64_t pause_ns) {
  FakeDaemon daemon;
  const pid_t child = fork();
  if (child == 0) _exit(SpinWithPauses(daemon, pause_ns));
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(QuietTest, NoSystemCallOrAllocationUntilALongPause) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer makes system calls of its own";
#endif
  const int outcome = InChild(250'000'000);
  if (outcome == kNoSeccomp) GTEST_SKIP() << "needs seccomp filters";
  EXPECT_EQ(outcome, kQuiet);
  EXPECT_EQ(InChild(400'000'000), kSystemCall);
}

}  // namespace
}  // namespace nicd::test
