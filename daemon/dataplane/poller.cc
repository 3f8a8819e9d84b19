#include "daemon/dataplane/poller.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "daemon/util/worker.h"

namespace nicd {
namespace {

constexpr uint32_t kColdTasksWhenBusy = 2;
constexpr uint32_t kColdTasksWhenIdle = 16;
constexpr uint32_t kPublishersPerPass = 16;
constexpr Nanos kCoolingInterval = kMillisecond;

// About what an interrupt and a wake-up cost, so that sleeping is never much worse than spinning.
constexpr Nanos kLongestSpin = 50 * kMicrosecond;
constexpr Nanos kShortestSpin = 2 * kMicrosecond;

// A busy poller spaces its wake-ups so that their system calls take a thirty-second of its time.
constexpr Nanos kBusyRunFactor = 32;
constexpr Nanos kMinBusyRunInterval = 20 * kMicrosecond;
constexpr Nanos kMaxBusyRunInterval = kMillisecond;

// For a counter that only one thread writes, which needs no locked instruction.
void Increase(std::atomic<uint64_t>& counter, uint64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Poller>> Poller::Create(uint32_t id, std::optional<uint32_t> core) {
  std::unique_ptr<Poller> poller(new Poller(id, core));
  poller->tasks_.reserve(kMaxTasks);
  poller->epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  poller->command_event_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  poller->done_event_.Reset(eventfd(0, EFD_CLOEXEC));
  epoll_event event = {.events = EPOLLIN, .data = {.ptr = nullptr}};
  if (!poller->epoll_ || !poller->command_event_ || !poller->done_event_ ||
      epoll_ctl(poller->epoll_.get(), EPOLL_CTL_ADD, poller->command_event_.get(), &event) != 0) {
    return SystemError("creating a poller");
  }
  return poller;
}

Poller::~Poller() {
  if (!thread_.joinable()) return;
  Run([this] { stopping_ = true; });
  thread_.join();
}

absl::Status Poller::Start() {
  NICD_ASSIGN_OR_RETURN(thread_,
                        StartThread(absl::StrCat("nicd-poller-", id_), [this] { Loop(); }));
  if (!core_) return absl::OkStatus();
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(*core_, &cores);
  if (pthread_setaffinity_np(thread_.native_handle(), sizeof cores, &cores) != 0) {
    return Invalid("core ", *core_,
                   " is offline, absent, or outside nicd's cpuset; name another in --cores, "
                   "or as cores in the configuration file");
  }
  return absl::OkStatus();
}

void Poller::Run(absl::FunctionRef<void()> command) {
  if (!thread_.joinable()) {
    command();
    return;
  }
  const std::lock_guard turn(callers_);
  command_.store(&command, std::memory_order_release);
  CallAttention();
  eventfd_t ignored = 0;
  do {
    eventfd_read(done_event_.get(), &ignored);
  } while (command_.load(std::memory_order_acquire) != nullptr);
}

uint64_t Poller::Post() {
  const uint64_t ticket = ++posted_;
  if (thread_.joinable()) {
    CallAttention();
  } else {
    while (!PublishSome()) continue;
  }
  return ticket;
}

void Poller::CallAttention() {
  attention_.exchange(true);
  if (!core_) eventfd_write(command_event_.get(), 1);
}

void Poller::Attend() {
  // Both sides exchange, so whatever came before a caller's call for attention is seen here, or
  // else the flag is left set.
  attention_.exchange(false);
  if (const auto* command = command_.load(std::memory_order_acquire)) {
    (*command)();
    command_.store(nullptr, std::memory_order_release);
    eventfd_write(done_event_.get(), 1);
  }
  if (!PublishSome()) attention_.exchange(true);
}

// Returns whether every ticket has been answered.
bool Poller::PublishSome() {
  if (answering_ == answered_.load(std::memory_order_relaxed)) {
    const uint64_t posted = posted_.load(std::memory_order_acquire);
    if (std::exchange(answering_, posted) == posted) return true;
    next_publisher_ = publishers_;
  }
  for (uint32_t left = kPublishersPerPass; next_publisher_ != nullptr; --left) {
    if (left == 0) return false;
    std::exchange(next_publisher_, next_publisher_->next_)->PublishCounters();
  }
  answered_.store(answering_, std::memory_order_release);
  return answering_ == posted_.load(std::memory_order_acquire);
}

void Poller::Enlist(Publisher& publisher) {
  publisher.next_ = std::exchange(publishers_, &publisher);
  if (publisher.next_ != nullptr) publisher.next_->previous_ = &publisher;
  publisher.PublishCounters();
}

void Poller::Delist(Publisher& publisher) {
  if (next_publisher_ == &publisher) next_publisher_ = publisher.next_;
  if (publisher.next_ != nullptr) publisher.next_->previous_ = publisher.previous_;
  (publisher.previous_ != nullptr ? publisher.previous_->next_ : publishers_) = publisher.next_;
}

absl::Status Poller::Add(Task& task) {
  epoll_event event = {.events = EPOLLIN, .data = {.ptr = &task}};
  bool full = false;
  int error = 0;
  Run([&] {
    full = tasks_.size() == kMaxTasks;
    if (full) return;
    if (task.wake_fd() >= 0 &&
        epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, task.wake_fd(), &event) != 0) {
      error = errno;
      return;
    }
    task.slot_ = tasks_.size();
    tasks_.push_back(&task);
    Wake(task);
  });
  if (full)
    return Exhausted("poller ", id_, " has its limit of ", kMaxTasks, " queues; add --cores");
  return error == 0 ? absl::OkStatus() : SystemError("epoll_ctl", error);
}

void Poller::Remove(Task& task) {
  Run([&] {
    if (task.wake_fd() >= 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, task.wake_fd(), nullptr);
    if (task.slot_ < hot_) SwapTasks(task.slot_, --hot_);
    SwapTasks(task.slot_, tasks_.size() - 1);
    tasks_.pop_back();
  });
}

void Poller::Cancel(Deferred& work) {
  if (!std::exchange(work.scheduled_, false)) return;
  Deferred** link = &deferred_;
  while (*link != &work) link = &(*link)->next_;
  *link = work.next_;
}

void Poller::SwapTasks(uint32_t a, uint32_t b) {
  std::swap(tasks_[a], tasks_[b]);
  tasks_[a]->slot_ = a;
  tasks_[b]->slot_ = b;
}

void Poller::MarkActive(Task& task) {
  task.worked_ = true;
  if (task.slot_ >= hot_) SwapTasks(task.slot_, hot_++);
}

void Poller::Wake(Task& task) {
  task.armed_ = false;
  MarkActive(task);
}

void Poller::CoolIdleTasks() {
  for (uint32_t slot = hot_; slot-- > 0;) {
    if (!std::exchange(tasks_[slot]->worked_, false)) SwapTasks(slot, --hot_);
  }
}

bool Poller::PollColdTasks(bool busy) {
  const uint32_t most = busy ? kColdTasksWhenBusy : kColdTasksWhenIdle;
  for (uint32_t count = std::min<uint32_t>(most, tasks_.size() - hot_); count > 0; --count) {
    if (++next_cold_ >= tasks_.size() || next_cold_ < hot_) next_cold_ = hot_;
    if (Task& task = *tasks_[next_cold_]; task.Poll()) {
      ++polls_;
      MarkActive(task);
      return true;
    }
  }
  return false;
}

void Poller::RunDeferredWork(Nanos now) {
  has_fresh_work_ = false;
  deferred_due_ = kNever;
  for (Deferred** link = &deferred_; *link != nullptr;) {
    Deferred& work = **link;
    const Nanos again = work.RunDeferred(now);
    deferred_due_ = std::min(deferred_due_, again);
    if (again == kNever) {
      work.scheduled_ = false;
      *link = work.next_;
    } else {
      link = &work.next_;
    }
  }
}

void Poller::DoPeriodicWork(bool busy) {
  if (now_ >= next_cooling_) [[unlikely]] {
    CoolIdleTasks();
    next_cooling_ = now_ + kCoolingInterval;
  }
  if (!has_fresh_work_ && now_ < deferred_due_) return;
  if (!busy) {
    RunDeferredWork(now_);
  } else if (now_ >= next_busy_run_) {
    const Nanos start = Now();
    RunDeferredWork(now_);
    next_busy_run_ = now_ + std::clamp((Now() - start) * kBusyRunFactor, kMinBusyRunInterval,
                                       kMaxBusyRunInterval);
  }
}

// Busy time is the elapsed time, less the number of idle passes times their estimated cost.
void Poller::Tick(bool busy) {
  const Nanos began = std::exchange(now_, Now());
  if (polls_ > 0) {
    Increase(busy_ns_, std::max<Nanos>(now_ - began - idle_passes_ * idle_pass_, 0));
    last_work_ = now_;
  } else if (idle_passes_ == kPollsPerTick) {
    // An interrupt can only make them seem longer, so the estimate is slow to rise.
    idle_pass_ = std::min((now_ - began) / kPollsPerTick, idle_pass_ + 1);
  }
  polls_ = idle_passes_ = 0;
  DoPeriodicWork(busy);
}

bool Poller::Step(Nanos now) {
  now_ = now;
  polls_ = idle_passes_ = 0;
  PollTasks();
  const bool worked = polls_ > 0;
  DoPeriodicWork(worked);
  return worked;
}

// Returns whether it slept until a task had work.
bool Poller::Sleep(Nanos now) {
  Nanos limit = deferred_due_ == kNever ? kNever : deferred_due_ - now;
  for (Task* task : tasks_) {
    if (task->armed_) continue;
    const Nanos patience = task->Arm();
    task->armed_ = patience == kNever;
    limit = std::min(limit, patience);
    if (task->Poll()) {
      ++polls_;
      MarkActive(*task);
      return false;
    }
  }
  if (limit <= 0 || has_fresh_work_) return false;

  Increase(sleeps_, 1);
  if (limit != kNever) {  // epoll_wait counts in milliseconds.
    pollfd any = {.fd = epoll_.get(), .events = POLLIN};
    const timespec timeout = {limit / kSecond, limit % kSecond};
    if (ppoll(&any, 1, &timeout, nullptr) <= 0) return false;
  }
  std::array<epoll_event, 64> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), limit == kNever ? -1 : 0);
  bool woken = false;
  for (int i = 0; i < count; ++i) {
    if (auto* task = static_cast<Task*>(events[i].data.ptr)) {
      task->Woken();
      Wake(*task);
      woken = true;
    } else {
      eventfd_t ignored = 0;
      eventfd_read(command_event_.get(), &ignored);
    }
  }
  return woken;
}

// After a sleep. Spinning pays only while work keeps coming back soon, and otherwise it burns the
// time of a core that a reader may be waiting for.
void Poller::AdaptSpin() {
  if (now_ - last_work_ < kLongestSpin) {
    spin_ = std::clamp(2 * spin_, kShortestSpin, kLongestSpin);
  } else {
    spin_ /= 2;
  }
}

void Poller::Loop() {
  last_work_ = now_ = Now();
  while (!stopping_) {
    const bool more = Turn();
    if (attention_.load(std::memory_order_relaxed)) [[unlikely]] {
      Tick(more);
      Attend();
      now_ = Now();
    } else if (!core_ && !more && polls_ == 0 && now_ - last_work_ >= spin_) {
      if (idle_passes_ != 0) Tick(/*busy=*/false);
      const bool woken = Sleep(now_);
      now_ = Now();
      if (woken) AdaptSpin();
    }
  }
}

}  // namespace nicd
