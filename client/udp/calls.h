// The program's calls that involve a taken socket. Each returns, and sets errno, as the kernel's
// does.
#pragma once

#include <poll.h>
#include <sys/select.h>

#include "client/udp/process.h"

namespace nicd::udp {

// receive.cc
int Receive(int fd, std::span<mmsghdr> messages, int flags, timespec* timeout = nullptr);
// False where the kernel should answer.
bool AnswerIoctl(int fd, unsigned long request, void* argument);

// poll.cc
inline bool IsWatchable(int fd) { return KindOf(fd) == Kind::kTaken || KindOf(fd) == Kind::kEpoll; }
int Poll(std::span<pollfd> fds, preload::Deadline& deadline, const sigset_t* signals);
int Select(int count, fd_set* reads, fd_set* writes, fd_set* exceptions,
           preload::Deadline& deadline, const sigset_t* signals);
// For any set, since a socket may be added while it waits. `kernel` waits for so long.
int EpollWait(int epoll, std::span<epoll_event> events, preload::Nanos timeout,
              const sigset_t* signals, const std::function<int(preload::Nanos)>& kernel);

}  // namespace nicd::udp
