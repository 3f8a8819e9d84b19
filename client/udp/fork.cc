// A child has its parent's sockets, and a datagram goes to whichever of the two reads first.
//
// A reader does not survive fork, so the child attaches its own. Meanwhile the parent waits, and
// then moves all that came until then into the shared inboxes. So nothing is lost if it exits at
// once.
#include <poll.h>

#include <utility>

#include "client/udp/process.h"

namespace nicd::udp {
namespace {

constexpr int kPatienceMs = 10'000;

// A signal handler that has interrupted us cannot have the lock. Its child had better exec.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool forks_inside = false;

// Until the other process writes or closes.
void Await(const shm::Fd& fd) {
  pollfd readable = {.fd = fd.get(), .events = POLLIN};
  while (fd && poll(&readable, 1, kPatienceMs) < 0 && errno == EINTR) {
  }
}

}  // namespace

void Process::WatchForks() {
  // libnicd's handlers must come before ours, which use it. It installs them in its first attach.
  const nicd_options nowhere = {.size = sizeof nowhere, .run_dir = "/dev/null"};
  nicd_reader* none = nullptr;
  inside = true;
  nicd_attach("none", &nowhere, &none, nullptr);
  inside = false;
  pthread_atfork([] { Get().BeforeFork(); }, [] { Get().AfterForkInParent(); },
                 [] { Get().AfterForkInChild(); });
}

void Process::BeforeFork() {
  if ((forks_inside = inside)) return;
  fork_lock_ = std::make_unique<Lock>(Lock::kExclusive);
  for (Socket* socket : bound_) socket->is_shared |= socket->is_taken();
  int ends[2] = {-1, -1};
  if (!feeds_.empty()) socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  parents_end_.Reset(ends[0]);
  childs_end_.Reset(ends[1]);
}

void Process::AfterForkInParent() {
  if (forks_inside) return;
  const int error = errno;
  childs_end_.Reset();
  Await(parents_end_);
  for (const auto& [id, feed] : feeds_) feed->Drain(/*gently=*/false);
  parents_end_.Reset();
  errno = error;
  std::exchange(fork_lock_, nullptr).reset();
}

void Process::AfterForkInChild() {
  if (forks_inside) return;
  Lock::Reset();
  pid_ = getpid();
  parents_end_.Reset();
  for (const auto& [id, feed] : feeds_) feed->StartAfterFork();
  SettleFeeds();
  if (childs_end_) shutdown(childs_end_.get(), SHUT_WR);
  Await(childs_end_);
  childs_end_.Reset();
  std::exchange(fork_lock_, nullptr).reset();
}

}  // namespace nicd::udp
