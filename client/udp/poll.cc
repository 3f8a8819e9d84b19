// poll, select and epoll_wait, where a taken socket is among the descriptors.
#include <utility>

#include "client/udp/calls.h"
#include "client/udp/waiter.h"

namespace nicd::udp {
namespace {

constexpr short kInput = POLLIN | POLLRDNORM;

// Under the lock, as is the next.
bool HasInput(const pollfd& fd) {
  if ((fd.events & kInput) == 0) return false;
  const Process& process = Process::Get();
  if (const auto& epoll = process.EpollOf(fd.fd)) return epoll->IsReady();
  const auto& socket = process.SocketOf(fd.fd);
  return socket && socket->is_taken() && !socket->inbox->empty();
}

void AddWatched(std::span<const pollfd> fds, Waiter& waiter) {
  const Process& process = Process::Get();
  for (const pollfd& fd : fds) {
    if ((fd.events & kInput) == 0) continue;
    if (const auto& epoll = process.EpollOf(fd.fd)) epoll->AddWatched(waiter.sockets);
    if (const auto& socket = process.SocketOf(fd.fd); socket && socket->is_taken())
      waiter.sockets.push_back(socket);
  }
}

// Not FD_ISSET, which aborts beyond 1,024 in a fortified build.
bool Has(const fd_set* set, int fd) {
  return set != nullptr && (reinterpret_cast<const uint64_t*>(set)[fd / 64] >> fd % 64 & 1) != 0;
}

void Remove(fd_set* set, int fd) {
  reinterpret_cast<uint64_t*>(set)[fd / 64] &= ~(uint64_t{1} << fd % 64);
}

// One call of epoll_wait. It takes turns between the taken sockets and the kernel's descriptors,
// until either has events or the time is up.
class EpollCall {
 public:
  EpollCall(int epoll, std::span<epoll_event> events, preload::Nanos timeout)
      : epoll_(epoll), events_(events), deadline_(timeout) {}

  int Run(const sigset_t* signals, const std::function<int(preload::Nanos)>& kernel) {
    for (;; has_asked_kernel_ = true) {
      std::shared_ptr<EpollSet> set;
      switch (ReportSockets(set)) {
        case Next::kReturn:
          return count_;
        case Next::kWaitInKernel:
          waiter_.ReleaseSignals();
          count_ = kernel(deadline_.Left());
          if (count_ == 0) return 0;
          break;
        case Next::kAskKernel:
          Process::Get().Mend();
          count_ = kernel(0);
          break;
        case Next::kWaitForBoth: {
          pollfd readable = {.fd = epoll_, .events = POLLIN};
          const int found = waiter_.Sleep({&readable, 1}, deadline_.Left(), signals);
          --set->sleepers;
          count_ = found > 0 ? kernel(0) : found;
        }
      }
      if (count_ < 0) return -1;
      count_ = EpollSet::WithoutKicks(events_.first(count_));
      // Where the kernel has filled the array, ours go first next time.
      NoteLook(count_ > 0 && std::cmp_less(count_, events_.size()));
    }
  }

 private:
  enum class Next { kReturn, kWaitInKernel, kAskKernel, kWaitForBoth };

  bool IsDone() { return count_ > 0 || (has_asked_kernel_ && deadline_.Left() == 0); }

  // Adds the taken sockets' events to the kernel's. Another thread can add a socket to the set or
  // close it at any time, so each turn looks `set` up again.
  Next ReportSockets(std::shared_ptr<EpollSet>& set) {
    if (KindOf(epoll_) != Kind::kEpoll) return IsDone() ? Next::kReturn : Next::kWaitInKernel;
    const Lock lock(Lock::kShared);
    waiter_.Clear();
    set = Process::Get().EpollOf(epoll_);
    if (!set) return IsDone() ? Next::kReturn : Next::kWaitInKernel;
    set->AddWatched(waiter_.sockets);
    waiter_.Gather([&set] { return set->IsReady(); });
    // Busy sockets must not starve the kernel's descriptors.
    const bool kernel_first = !has_asked_kernel_ && set->IsReady() && IsTimeToLook();
    if (!kernel_first) count_ = set->Report(epoll_, events_, count_);
    if (IsDone()) {
      waiter_.Clear();
      return Next::kReturn;
    }
    if (waiter_.sockets.empty()) return Next::kWaitInKernel;
    if (kernel_first || deadline_.Left() == 0) return Next::kAskKernel;
    waiter_.Arm();
    if (set->IsReady()) return Next::kAskKernel;
    ++set->sleepers;
    return Next::kWaitForBoth;
  }

  const int epoll_;
  const std::span<epoll_event> events_;
  preload::Deadline deadline_;
  Waiter waiter_;
  int count_ = 0;  // Of `events_` that are filled.
  bool has_asked_kernel_ = false;
};

}  // namespace

int Poll(std::span<pollfd> fds, preload::Deadline& deadline, const sigset_t* signals) {
  const auto is_ready = [fds] { return std::ranges::any_of(fds, HasInput); };
  const auto count = [fds] {
    return static_cast<int>(
        std::ranges::count_if(fds, [](const pollfd& fd) { return fd.revents != 0; }));
  };
  for (pollfd& fd : fds) fd.revents = 0;
  Waiter waiter;
  for (bool looked = false;; looked = true) {
    preload::Nanos timeout = 0;
    {
      const Lock lock(Lock::kShared);
      waiter.Clear();
      AddWatched(fds, waiter);
      waiter.Gather(is_ready);
      const bool ready = is_ready();
      if (looked ? ready || count() > 0 || deadline.Left() == 0 : ready && !IsTimeToLook()) {
        for (pollfd& fd : fds) fd.revents |= HasInput(fd) ? fd.events & kInput : 0;
        waiter.Clear();
        return count();
      }
      if (!ready && (timeout = deadline.Left()) != 0) {
        waiter.Arm();
        if (is_ready()) timeout = 0;
      }
    }
    const int found = waiter.Sleep(fds, timeout, signals);
    if (found < 0) return -1;
    NoteLook(found > 0);
  }
}

int Select(int count, fd_set* reads, fd_set* writes, fd_set* exceptions,
           preload::Deadline& deadline, const sigset_t* signals) {
  struct Set {
    fd_set* fds;
    short asks;
    short counts;  // As in Linux's fs/select.c.
  };
  const Set sets[] = {{reads, POLLIN, POLLIN | POLLHUP | POLLERR},
                      {writes, POLLOUT, POLLOUT | POLLERR},
                      {exceptions, POLLPRI, POLLPRI}};
  std::vector<pollfd> fds;
  for (int fd = 0; fd < count; ++fd) {
    short events = 0;
    for (const Set& set : sets) events |= Has(set.fds, fd) ? set.asks : 0;
    if (events != 0) fds.push_back({fd, events});
  }
  const auto counts = [](const pollfd& fd, const Set& set) {
    return (fd.events & set.asks) != 0 && (fd.revents & set.counts) != 0;
  };
  for (int ready = 0;;) {
    const int found = Poll(fds, deadline, signals);
    if (found < 0) return -1;
    for (const pollfd& fd : fds) {
      if ((fd.revents & POLLNVAL) != 0) return Fail(EBADF);
      for (const Set& set : sets) ready += counts(fd, set) ? 1 : 0;
    }
    if (found > 0 && ready == 0) {  // A hang-up that select does not report would end every poll.
      for (pollfd& fd : fds) fd.fd = fd.revents != 0 ? ~fd.fd : fd.fd;
      continue;
    }
    for (const pollfd& fd : fds) {
      for (const Set& set : sets) {
        if ((fd.events & set.asks) != 0 && !counts(fd, set))
          Remove(set.fds, fd.fd < 0 ? ~fd.fd : fd.fd);
      }
    }
    return ready;
  }
}

int EpollWait(int epoll, std::span<epoll_event> events, preload::Nanos timeout,
              const sigset_t* signals, const std::function<int(preload::Nanos)>& kernel) {
  return EpollCall(epoll, events, timeout).Run(signals, kernel);
}

}  // namespace nicd::udp
