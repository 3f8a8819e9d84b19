// libc's functions that make, change, copy or close descriptors.
#include <fcntl.h>

#include <cstdarg>
#include <cstdio>
#include <utility>

#include "client/udp/calls.h"

namespace nicd::udp {
namespace {

bool IsUdp(int fd) { return KindOf(fd) == Kind::kSocket || KindOf(fd) == Kind::kTaken; }
bool IsFollowed(int fd) { return KindOf(fd) != Kind::kOther && KindOf(fd) != Kind::kOurs; }

// A program that closes every descriptor but its socket must not take ours with them.
int Made(int fd) {
  if (inside) SetKind(fd, Kind::kOurs);
  return fd;
}

int MadeEpoll(int fd) {
  if (!inside && !Process::Get().IsBorrowed()) SetKind(fd, Kind::kIdleEpoll);
  return Made(fd);
}

// At once, so that our fork handlers run outside the program's own.
[[gnu::constructor]] void Start() { Process::Get(); }

int Duplicate(int from, int to, const std::function<int()>& call) {
  if (KindOf(to) == Kind::kOurs && !Process::Get().IsBorrowed()) return Fail(EBUSY);
  return IsFollowed(from) || IsFollowed(to) ? Process::Get().Duplicate(from, call) : call();
}

int Control(int (*next)(int, int, ...), int fd, int command, void* argument) {
  if (command != F_DUPFD && command != F_DUPFD_CLOEXEC) return next(fd, command, argument);
  return Duplicate(fd, -1, [&] { return next(fd, command, argument); });
}

}  // namespace

// The last argument of fcntl and ioctl is an integer, a pointer or absent, and a register takes
// all.
#define LAST_ARGUMENT(after)                       \
  va_list arguments;                               \
  va_start(arguments, after);                      \
  void* const argument = va_arg(arguments, void*); \
  va_end(arguments)

// ---- Making

NICD_INTERPOSE(int, socket, int family, int type, int protocol) {
  const int fd = Made(NEXT(socket)(family, type, protocol));
  const bool udp = (family == AF_INET || family == AF_INET6) &&
                   (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_DGRAM &&
                   (protocol == 0 || protocol == IPPROTO_UDP);
  if (fd >= 0 && udp && !inside) Process::Get().Track(fd);
  return fd;
}

NICD_INTERPOSE(int, epoll_create, int size) { return MadeEpoll(NEXT(epoll_create)(size)); }
NICD_INTERPOSE(int, epoll_create1, int flags) { return MadeEpoll(NEXT(epoll_create1)(flags)); }
NICD_INTERPOSE(int, eventfd, unsigned count, int flags) {
  return Made(NEXT(eventfd)(count, flags));
}
NICD_INTERPOSE(int, timerfd_create, int clock, int flags) {
  return Made(NEXT(timerfd_create)(clock, flags));
}

// ---- Changing

NICD_INTERPOSE(int, bind, int fd, const sockaddr* name, socklen_t bytes) {
  const auto call = [&] { return NEXT(bind)(fd, name, bytes); };
  return IsUdp(fd) ? Process::Get().Bind(fd, call) : call();
}

NICD_INTERPOSE(int, connect, int fd, const sockaddr* name, socklen_t bytes) {
  const auto call = [&] { return NEXT(connect)(fd, name, bytes); };
  return IsUdp(fd) ? Process::Get().Reconfigure(fd, call) : call();
}

NICD_INTERPOSE(int, setsockopt, int fd, int level, int option, const void* value, socklen_t bytes) {
  const auto call = [&] { return NEXT(setsockopt)(fd, level, option, value, bytes); };
  if (!IsUdp(fd)) return call();
  if (GroupChange::IsOne(level, option))
    return Process::Get().ChangeGroup(fd, level, option, {static_cast<const char*>(value), bytes},
                                      call);
  return Binding::DependsOn(level, option) || Presentation::DependsOn(level, option)
             ? Process::Get().Reconfigure(fd, call)
             : call();
}

NICD_INTERPOSE(int, epoll_ctl, int epoll, int operation, int fd, epoll_event* event) {
  return IsUdp(fd) ? Process::Get().ControlEpoll(epoll, operation, fd, event)
                   : NEXT(epoll_ctl)(epoll, operation, fd, event);
}

NICD_INTERPOSE(int, ioctl, int fd, unsigned long request, ...) {
  LAST_ARGUMENT(request);
  return KindOf(fd) == Kind::kTaken && AnswerIoctl(fd, request, argument)
             ? 0
             : NEXT(ioctl)(fd, request, argument);
}

// ---- Copying

NICD_INTERPOSE(int, dup, int from) {
  return Duplicate(from, -1, [&] { return NEXT(dup)(from); });
}
NICD_INTERPOSE(int, dup2, int from, int to) {
  return Duplicate(from, to, [&] { return NEXT(dup2)(from, to); });
}
NICD_INTERPOSE(int, dup3, int from, int to, int flags) {
  return Duplicate(from, to, [&] { return NEXT(dup3)(from, to, flags); });
}

NICD_INTERPOSE(int, fcntl, int fd, int command, ...) {
  LAST_ARGUMENT(command);
  return Control(NEXT(fcntl), fd, command, argument);
}

NICD_INTERPOSE(int, fcntl64, int fd, int command, ...) {
  LAST_ARGUMENT(command);
  return Control(NEXT(fcntl64), fd, command, argument);
}

// ---- Closing

NICD_INTERPOSE(int, close, int fd) {
  if (KindOf(fd) == Kind::kOurs) return Fail(EBADF);
  if (IsFollowed(fd)) Process::Get().Forget(fd);
  if (inside && IsKnowable(fd) && kinds[fd] == Kind::kOurs) SetKind(fd, Kind::kOther);
  return NEXT(close)(fd);
}

NICD_INTERPOSE(int, fclose, FILE* file) {
  const int error = errno;
  const int fd = highest_descriptor >= 0 ? fileno(file) : -1;
  errno = error;
  if (IsFollowed(fd)) Process::Get().Forget(fd);
  return NEXT(fclose)(file);
}

NICD_INTERPOSE(int, close_range, unsigned first, unsigned last, int flags) {
  if (flags != 0 || first > last) return NEXT(close_range)(first, last, flags);
  const auto is_in_range = [&](unsigned fd) {
    return fd <= last && std::cmp_less_equal(fd, highest_descriptor.load());
  };
  for (unsigned fd = first; is_in_range(fd); ++fd) {
    if (IsFollowed(static_cast<int>(fd))) Process::Get().Forget(static_cast<int>(fd));
  }
  for (unsigned fd = first; is_in_range(fd); ++fd) {
    if (KindOf(static_cast<int>(fd)) != Kind::kOurs) continue;
    if (fd > first && NEXT(close_range)(first, fd - 1, 0) != 0) return -1;
    first = fd + 1;
  }
  return first > last ? 0 : NEXT(close_range)(first, last, 0);
}

NICD_INTERPOSE(void, closefrom, int first) {
  if (Our_close_range(std::max(first, 0), ~0U, 0) != 0) NEXT(closefrom)(first);
}

}  // namespace nicd::udp
