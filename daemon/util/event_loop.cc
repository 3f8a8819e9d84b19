#include "daemon/util/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <future>

namespace nicd {
namespace {
constexpr uint64_t kPostedId = 0;
// An event changes the very state that a caller may be asking for, so it is worth waiting for.
constexpr Nanos kEventGrace = kSecond;
}  // namespace

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  std::unique_ptr<EventLoop> loop(new EventLoop);
  loop->epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  loop->posted_event_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  epoll_event event = {.events = EPOLLIN, .data = {.u64 = kPostedId}};
  if (!loop->epoll_ || !loop->posted_event_ ||
      epoll_ctl(loop->epoll_.get(), EPOLL_CTL_ADD, loop->posted_event_.get(), &event) != 0) {
    return SystemError("creating the event loop");
  }
  return loop;
}

absl::StatusOr<EventLoop::Handle> EventLoop::Watch(int fd, Callback callback) {
  return WatchFor(EPOLLIN | EPOLLRDHUP, fd, std::move(callback));
}

absl::StatusOr<EventLoop::Handle> EventLoop::WatchForHangUp(int fd, Callback callback) {
  return WatchFor(EPOLLRDHUP, fd, std::move(callback));
}

absl::StatusOr<EventLoop::Handle> EventLoop::WatchFor(uint32_t events, int fd, Callback callback) {
  const uint64_t id = next_id_++;
  epoll_event event = {.events = events, .data = {.u64 = id}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return SystemError("epoll_ctl");
  watches_.emplace(id, std::move(callback));
  return Handle([this, fd, id] {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    watches_.erase(id);
  });
}

EventLoop::Handle EventLoop::After(Nanos delay, Callback callback) {
  const std::pair key(Now() + delay, next_id_++);
  timers_.emplace(key, std::move(callback));
  return Handle([this, key] { timers_.erase(key); });
}

bool EventLoop::Post(Job job) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return false;
  posted_.push_back(std::move(job));
  eventfd_write(posted_event_.get(), 1);
  return true;
}

bool EventLoop::TryCall(absl::FunctionRef<void()> work) {
  if (IsCurrent()) {
    RunPosted();
    work();
    return true;
  }
  std::packaged_task<void()> task(work);
  std::future<void> finished = task.get_future();
  if (!Post(std::move(task))) return false;
  finished.get();
  return true;
}

Nanos EventLoop::BusyFor() const {
  const Nanos since = busy_since_.load(std::memory_order_relaxed);
  return std::max<Nanos>(Now() - since, 0);
}

void EventLoop::Dispatch(absl::FunctionRef<void()> callback) {
  busy_since_.store(Now() + kEventGrace, std::memory_order_relaxed);
  callback();
  busy_since_.store(kNever, std::memory_order_relaxed);
}

void EventLoop::RunPosted() {
  eventfd_t ignored = 0;
  eventfd_read(posted_event_.get(), &ignored);
  std::vector<Job> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(posted_);
  }
  // What a job holds is let go before the next one runs.
  for (Job& job : batch) {
    busy_since_.store(Now(), std::memory_order_relaxed);
    std::exchange(job, nullptr)();
  }
  busy_since_.store(kNever, std::memory_order_relaxed);
}

void EventLoop::Run() {
  thread_ = std::this_thread::get_id();
  while (!stopped_) Step(3600 * kSecond);
  RunPosted();
}

void EventLoop::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
}

void EventLoop::Step(Nanos patience, Nanos skip) {
  if (!timers_.empty()) {
    patience = std::clamp<Nanos>(timers_.begin()->first.first - Now(), 0, patience);
  }
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(),
                               static_cast<int>((patience + kMillisecond - 1) / kMillisecond));
  for (int i = 0; i < count; ++i) {
    const uint64_t id = events[i].data.u64;
    if (id == kPostedId) {
      RunPosted();
    } else if (const auto watch = watches_.find(id); watch != watches_.end()) {
      const Callback callback = watch->second;  // It may cancel itself.
      Dispatch(callback);
    }
  }
  const Nanos due = Now() + skip;
  const uint64_t first_new_id = next_id_;  // A timer that sets itself again waits for a later turn.
  while (!timers_.empty() && timers_.begin()->first.first <= due &&
         timers_.begin()->first.second < first_new_id) {
    Dispatch(timers_.extract(timers_.begin()).mapped());
  }
}

}  // namespace nicd
