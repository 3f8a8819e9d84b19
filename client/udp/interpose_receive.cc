// libc's functions that receive or wait. Those with "_chk" are what a fortified program calls.
#include <sys/uio.h>

#include <climits>

#include "client/udp/calls.h"

namespace nicd::udp {
namespace {

using preload::kMillisecond;
using preload::kNever;
using preload::kSecond;
using preload::Nanos;

bool IsOurs(int fd, int flags = 0) {
  return KindOf(fd) == Kind::kTaken && (flags & (MSG_ERRQUEUE | MSG_OOB)) == 0;
}

ssize_t ReceiveOne(int fd, msghdr& header, int flags) {
  mmsghdr message = {header};
  if (Receive(fd, {&message, 1}, flags) < 0) return -1;
  header = message.msg_hdr;
  return message.msg_len;
}

ssize_t ReceiveInto(int fd, void* buffer, size_t bytes, int flags, sockaddr* name = nullptr,
                    socklen_t* name_bytes = nullptr) {
  iovec part = {buffer, bytes};
  const bool named = name != nullptr && name_bytes != nullptr;
  msghdr header = {named ? name : nullptr, named ? *name_bytes : 0, &part, 1};
  const ssize_t result = ReceiveOne(fd, header, flags);
  if (result >= 0 && named) *name_bytes = header.msg_namelen;
  return result;
}

// The kernel refuses the others.
bool IsValid(const timespec* time) {
  return time == nullptr || (time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < kSecond);
}

Nanos NanosOf(const timespec* time) {
  return time == nullptr || time->tv_sec >= kNever / kSecond
             ? kNever
             : time->tv_sec * kSecond + time->tv_nsec;
}
Nanos NanosOf(int milliseconds) { return milliseconds < 0 ? kNever : milliseconds * kMillisecond; }
int MillisecondsOf(Nanos time) {
  return time == kNever ? -1 : static_cast<int>((time + kMillisecond - 1) / kMillisecond);
}

bool IsOurs(const pollfd* fds, nfds_t count) {
  return highest_descriptor >= 0 &&
         std::any_of(fds, fds + count, [](const pollfd& fd) { return IsWatchable(fd.fd); });
}

bool IsOurs(int count, const fd_set* reads) {
  for (int fd = 0; reads != nullptr && fd < std::min(count, highest_descriptor + 1); ++fd) {
    if (IsWatchable(fd) && (reinterpret_cast<const uint64_t*>(reads)[fd / 64] >> fd % 64 & 1) != 0)
      return true;
  }
  return false;
}

int PollFor(pollfd* fds, nfds_t count, Nanos timeout, const sigset_t* signals) {
  preload::Deadline deadline(timeout);
  return Poll({fds, count}, deadline, signals);
}

}  // namespace

// ---- Receiving

// Unlike recv, reading no bytes takes no datagram.
NICD_INTERPOSE(ssize_t, read, int fd, void* buffer, size_t bytes) {
  return IsOurs(fd) && bytes != 0 ? ReceiveInto(fd, buffer, bytes, 0)
                                  : NEXT(read)(fd, buffer, bytes);
}

NICD_INTERPOSE(ssize_t, readv, int fd, const iovec* parts, int count) {
  if (!IsOurs(fd) || count < 0 || count > IOV_MAX ||
      std::none_of(parts, parts + count, [](const iovec& part) { return part.iov_len != 0; }))
    return NEXT(readv)(fd, parts, count);
  msghdr header = {.msg_iov = const_cast<iovec*>(parts), .msg_iovlen = static_cast<size_t>(count)};
  return ReceiveOne(fd, header, 0);
}

NICD_INTERPOSE(ssize_t, recv, int fd, void* buffer, size_t bytes, int flags) {
  return IsOurs(fd, flags) ? ReceiveInto(fd, buffer, bytes, flags)
                           : NEXT(recv)(fd, buffer, bytes, flags);
}

NICD_INTERPOSE(ssize_t, recvfrom, int fd, void* buffer, size_t bytes, int flags, sockaddr* name,
               socklen_t* name_bytes) {
  return (IsOurs(fd, flags) ? ReceiveInto : NEXT(recvfrom))(fd, buffer, bytes, flags, name,
                                                            name_bytes);
}

NICD_INTERPOSE(ssize_t, recvmsg, int fd, msghdr* header, int flags) {
  if (!IsOurs(fd, flags) || header == nullptr || header->msg_iovlen > IOV_MAX)
    return NEXT(recvmsg)(fd, header, flags);
  return ReceiveOne(fd, *header, flags);
}

NICD_INTERPOSE(int, recvmmsg, int fd, mmsghdr* messages, unsigned count, int flags,
               timespec* timeout) {
  if (!IsOurs(fd, flags) || messages == nullptr || count == 0 || !IsValid(timeout))
    return NEXT(recvmmsg)(fd, messages, count, flags, timeout);
  return Receive(fd, {messages, count}, flags, NanosOf(timeout) != kNever ? timeout : nullptr);
}

// In these, libc's own function ends a program that has overrun its buffer.
NICD_INTERPOSE(ssize_t, __read_chk, int fd, void* buffer, size_t bytes, size_t room) {
  return bytes <= room ? Our_read(fd, buffer, bytes) : NEXT(__read_chk)(fd, buffer, bytes, room);
}

NICD_INTERPOSE(ssize_t, __recv_chk, int fd, void* buffer, size_t bytes, size_t room, int flags) {
  return bytes <= room ? Our_recv(fd, buffer, bytes, flags)
                       : NEXT(__recv_chk)(fd, buffer, bytes, room, flags);
}

NICD_INTERPOSE(ssize_t, __recvfrom_chk, int fd, void* buffer, size_t bytes, size_t room, int flags,
               sockaddr* name, socklen_t* name_bytes) {
  return bytes <= room ? Our_recvfrom(fd, buffer, bytes, flags, name, name_bytes)
                       : NEXT(__recvfrom_chk)(fd, buffer, bytes, room, flags, name, name_bytes);
}

// ---- Waiting

NICD_INTERPOSE(int, poll, pollfd* fds, nfds_t count, int timeout) {
  return IsOurs(fds, count) ? PollFor(fds, count, NanosOf(timeout), nullptr)
                            : NEXT(poll)(fds, count, timeout);
}

NICD_INTERPOSE(int, ppoll, pollfd* fds, nfds_t count, const timespec* timeout,
               const sigset_t* signals) {
  return IsOurs(fds, count) && IsValid(timeout) ? PollFor(fds, count, NanosOf(timeout), signals)
                                                : NEXT(ppoll)(fds, count, timeout, signals);
}

NICD_INTERPOSE(int, __poll_chk, pollfd* fds, nfds_t count, int timeout, size_t room) {
  return count <= room / sizeof *fds ? Our_poll(fds, count, timeout)
                                     : NEXT(__poll_chk)(fds, count, timeout, room);
}

NICD_INTERPOSE(int, __ppoll_chk, pollfd* fds, nfds_t count, const timespec* timeout,
               const sigset_t* signals, size_t room) {
  return count <= room / sizeof *fds ? Our_ppoll(fds, count, timeout, signals)
                                     : NEXT(__ppoll_chk)(fds, count, timeout, signals, room);
}

NICD_INTERPOSE(int, pselect, int count, fd_set* reads, fd_set* writes, fd_set* exceptions,
               const timespec* timeout, const sigset_t* signals) {
  if (!IsOurs(count, reads) || !IsValid(timeout))
    return NEXT(pselect)(count, reads, writes, exceptions, timeout, signals);
  preload::Deadline deadline(NanosOf(timeout));
  return Select(count, reads, writes, exceptions, deadline, signals);
}

// Linux leaves the time that was not used.
NICD_INTERPOSE(int, select, int count, fd_set* reads, fd_set* writes, fd_set* exceptions,
               timeval* timeout) {
  timespec time = {};
  if (timeout != nullptr)
    time = {timeout->tv_sec + timeout->tv_usec / 1'000'000, timeout->tv_usec % 1'000'000 * 1000};
  if (!IsOurs(count, reads) || !IsValid(&time))
    return NEXT(select)(count, reads, writes, exceptions, timeout);
  preload::Deadline deadline(NanosOf(timeout != nullptr ? &time : nullptr));
  const int result = Select(count, reads, writes, exceptions, deadline, nullptr);
  if (const Nanos left = deadline.Left(); timeout != nullptr)
    *timeout = {left / kSecond, left % kSecond / 1000};
  return result;
}

NICD_INTERPOSE(int, epoll_pwait, int epoll, epoll_event* events, int most, int timeout,
               const sigset_t* signals) {
  if (inside || most <= 0) return NEXT(epoll_pwait)(epoll, events, most, timeout, signals);
  const auto kernel = [&](Nanos time) {
    return NEXT(epoll_pwait)(epoll, events, most, MillisecondsOf(time), signals);
  };
  return EpollWait(epoll, {events, static_cast<size_t>(most)}, NanosOf(timeout), signals,
                   std::cref(kernel));
}

NICD_INTERPOSE(int, epoll_wait, int epoll, epoll_event* events, int most, int timeout) {
  if (inside || most <= 0) return NEXT(epoll_wait)(epoll, events, most, timeout);
  const auto kernel = [&](Nanos time) {
    return NEXT(epoll_wait)(epoll, events, most, MillisecondsOf(time));
  };
  return EpollWait(epoll, {events, static_cast<size_t>(most)}, NanosOf(timeout), nullptr,
                   std::cref(kernel));
}

NICD_INTERPOSE(int, epoll_pwait2, int epoll, epoll_event* events, int most, const timespec* timeout,
               const sigset_t* signals) {
  if (inside || most <= 0 || !IsValid(timeout))
    return NEXT(epoll_pwait2)(epoll, events, most, timeout, signals);
  const auto kernel = [&](Nanos time) {
    return NEXT(epoll_pwait2)(epoll, events, most, preload::Timeout(time).get(), signals);
  };
  return EpollWait(epoll, {events, static_cast<size_t>(most)}, NanosOf(timeout), signals,
                   std::cref(kernel));
}

}  // namespace nicd::udp
