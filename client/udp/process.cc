// Follows what the program does to its sockets and descriptors.
#include "client/udp/process.h"

#include <utility>

namespace nicd::udp {
namespace {

// Otherwise threads that receive without a pause could keep a join waiting for ever.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t rwlock = kUnlocked;

// The kernel has no route for the group, or the socket has its 20, and nicd needs neither.
bool IsNoObstacle(int error, const GroupChange& change) {
  const bool joins =
      change.kind == GroupChange::Kind::kJoin || change.kind == GroupChange::Kind::kAddSource;
  return joins && (error == ENOBUFS || error == ENOMEM || (error == ENODEV && change.ifindex == 0));
}

}  // namespace

Lock::Lock(Mode mode) {
  inside = true;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  mode == kShared ? pthread_rwlock_rdlock(&rwlock) : pthread_rwlock_wrlock(&rwlock);
}

Lock::~Lock() {
  pthread_rwlock_unlock(&rwlock);
  pthread_setcancelstate(cancel_state_, nullptr);
  inside = false;
}

void Lock::Reset() {
  rwlock = kUnlocked;
  pthread_rwlock_wrlock(&rwlock);
}

Process::Process() : verbose_(getenv("NICD_VERBOSE") != nullptr) {}

Process& Process::Get() {
  static Process* const process = [] {
    WatchForks();
    return new Process;
  }();
  return *process;
}

void Process::Enter(int fd, Entry entry) {
  if (!IsKnowable(fd)) return;
  if (entry.socket) ++entry.socket->descriptors;
  SetKind(fd, entry.epoll                ? Kind::kEpoll
              : !entry.socket            ? Kind::kOther
              : entry.socket->is_taken() ? Kind::kTaken
                                         : Kind::kSocket);
  if (std::cmp_greater_equal(fd, entries_.size())) entries_.resize(fd + 1);
  const std::shared_ptr<Socket> old = std::exchange(entries_[fd], std::move(entry)).socket;
  if (!old || --old->descriptors != 0 || bound_.erase(old.get()) == 0) return;
  old->binding = {};
  Supply(*old, /*afresh=*/false);
  SettleFeeds();
}

void Process::Track(int fd) {
  if (IsBorrowed()) return;
  const Lock lock(Lock::kExclusive);
  const auto socket = std::make_shared<Socket>();
  socket->number = fd;
  Enter(fd, {socket});
}

int Process::Duplicate(int from, const std::function<int()>& call) {
  if (IsBorrowed()) return call();
  const Lock lock(Lock::kExclusive);
  const int to = call();
  if (to >= 0 && IsKnowable(from) && kinds[from] == Kind::kIdleEpoll)
    Enter(from, {.epoll = std::make_shared<EpollSet>()});
  if (to >= 0 && to != from) Enter(to, EntryOf(from));
  return to;
}

void Process::Forget(int fd) {
  if (IsBorrowed()) return;
  const Lock lock(Lock::kExclusive);
  Enter(fd, {});
}

int Process::Bind(int fd, const std::function<int()>& call) {
  return Reconfigure(fd, [&] {
    const int result = call();
    if (result != 0) return result;
    RefreshCatalog();
    DrainFeeds();
    bound_.insert(SocketOf(fd).get());
    return 0;
  });
}

int Process::Reconfigure(int fd, const std::function<int()>& call) {
  const Lock lock(Lock::kExclusive);
  Socket* const socket = SocketOf(fd).get();
  if (socket == nullptr) return Fail(EBADF);  // Another thread has just closed it.
  // What has come so far is judged as the socket was then.
  if (socket->is_taken()) DrainFeeds();
  const int result = call();
  const int error = errno;
  if (!bound_.contains(socket)) return result;
  socket->binding.Read(fd);
  socket->presentation = Presentation::Of(fd);
  Supply(*socket, /*afresh=*/false);
  SettleFeeds();
  return result == 0 ? 0 : Fail(error);
}

int Process::ChangeGroup(int fd, int level, int option, std::span<const char> value,
                         const std::function<int()>& call) {
  return Reconfigure(fd, [&] {
    // Programs join hundreds of groups in a row.
    if (catalog_.age() > preload::kSecond) RefreshCatalog();
    const int result = call();
    const int error = errno;
    const std::optional<GroupChange> change =
        result != 0 && error == EFAULT ? std::nullopt
                                       : GroupChange::Of(level, option, value, *catalog_.host());
    Binding& binding = SocketOf(fd)->binding;
    if (change && result != 0) {
      const auto held = binding.Find(*change);
      if (held != binding.groups.end() && !held->second.kernel_lacks && error == EADDRNOTAVAIL)
        held->second.NoteRefused(change->kind);
      const bool only_ours = held != binding.groups.end() && held->second.kernel_lacks;
      if (only_ours && change->kind == GroupChange::Kind::kJoin) return Fail(EADDRINUSE);
      if (!only_ours && !(IsNoObstacle(error, *change) && catalog_.HasGroup(change->group)))
        return Fail(error);
    }
    if (!change) return result != 0 ? Fail(error) : 0;
    binding.Apply(*change, /*kernel_lacks=*/result != 0);
    return 0;
  });
}

int Process::ControlEpoll(int epoll, int operation, int fd, epoll_event* event) {
  const Lock lock(Lock::kExclusive);
  const int result = epoll_ctl(epoll, operation, fd, event);
  if (result != 0 || !SocketOf(fd) || !IsKnowable(epoll)) return result;
  if (!EpollOf(epoll)) Enter(epoll, {.epoll = std::make_shared<EpollSet>()});
  if (EpollOf(epoll)->Control(operation, fd, SocketOf(fd), event)) EpollSet::Kick(epoll);
  return 0;
}

}  // namespace nicd::udp
