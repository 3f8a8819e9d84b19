#include "client/udp/epoll_set.h"

#include <sys/eventfd.h>

#include <utility>

namespace nicd::udp {
namespace {

constexpr uint64_t kKick = 0xffff'6e69'6364'ffff;  // Neither a pointer nor a descriptor.

}  // namespace

int EpollSet::WithoutKicks(std::span<epoll_event> events) {
  const auto is_kick = [](const epoll_event& event) { return event.data.u64 == kKick; };
  return static_cast<int>(std::remove_if(events.begin(), events.end(), is_kick) - events.begin());
}

void EpollSet::Kick(int epoll) {
  static const int always_readable = eventfd(1, EFD_CLOEXEC);
  epoll_event once = {.events = EPOLLIN | EPOLLONESHOT, .data = {.u64 = kKick}};
  if (epoll_ctl(epoll, EPOLL_CTL_MOD, always_readable, &once) != 0)
    epoll_ctl(epoll, EPOLL_CTL_ADD, always_readable, &once);
}

bool EpollSet::Watch::IsReady() const {
  return IsActive() && !socket->inbox->empty() &&
         ((event.events & EPOLLET) == 0 || seen != socket->inbox->arrivals());
}

bool EpollSet::Control(int operation, int fd, const std::shared_ptr<Socket>& socket,
                       const epoll_event* event) {
  const std::lock_guard lock(mutex_);
  // With nothing of ours to watch, a thread waits in the kernel's own call and is not counted.
  const bool has_waiters = operation == EPOLL_CTL_ADD || sleepers != 0 ||
                           std::ranges::none_of(watches_, &Watch::IsActive);
  std::erase_if(watches_, [&](const Watch& watch) {
    return watch.socket->descriptors == 0 || (watch.fd == fd && watch.socket == socket);
  });
  return operation != EPOLL_CTL_DEL &&
         watches_.emplace_back(Watch{fd, socket, *event}).IsActive() && has_waiters;
}

bool EpollSet::Has(const Socket& socket) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(watches_,
                             [&](const Watch& watch) { return watch.socket.get() == &socket; });
}

void EpollSet::AddWatched(std::vector<std::shared_ptr<Socket>>& sockets) {
  const std::lock_guard lock(mutex_);
  for (const Watch& watch : watches_) {
    if (watch.IsActive()) sockets.push_back(watch.socket);
  }
}

bool EpollSet::IsReady() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(watches_, &Watch::IsReady);
}

int EpollSet::Report(int epoll, std::span<epoll_event> events, int count) {
  const std::lock_guard lock(mutex_);
  const std::span kernels = events.first(count);
  const size_t first = turn_;
  for (size_t step = 0; step < watches_.size(); ++step) {
    Watch& watch = watches_[(first + step) % watches_.size()];
    const bool once = (watch.event.events & EPOLLONESHOT) != 0;
    const bool ready = watch.IsReady();
    if (!ready && !once) continue;
    const auto same = std::ranges::find_if(
        kernels, [&](const epoll_event& event) { return event.data.u64 == watch.event.data.u64; });
    if (same != kernels.end()) {
      if (ready) same->events |= watch.event.events & kInput;
    } else if (ready && std::cmp_less(count, events.size())) {
      events[count++] = {watch.event.events & kInput, watch.event.data};
      turn_ = first + step + 1;  // So that a short array starves nobody.
      epoll_event silent = {EPOLLONESHOT, watch.event.data};
      if (once) epoll_ctl(epoll, EPOLL_CTL_MOD, watch.fd, &silent);
    } else {
      continue;
    }
    if (ready) watch.seen = watch.socket->inbox->arrivals();
    watch.enabled = !once;
  }
  return count;
}

}  // namespace nicd::udp
