// A thread's loop: descriptors, timers, and work posted by other threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/status.h"
#include "shm/fd.h"

namespace nicd {

class EventLoop {
 public:
  using Callback = std::function<void()>;
  using Job = absl::AnyInvocable<void()>;

  // Cancels a watch, a timer or a continuation when destroyed, which its own callback may do.
  class Handle {
   public:
    Handle() = default;
    Handle(Handle&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
    Handle& operator=(Handle&& other) noexcept {
      std::swap(cancel_, other.cancel_);
      return *this;
    }
    ~Handle() {
      if (cancel_) cancel_();
    }

   private:
    friend class EventLoop;
    explicit Handle(Callback cancel) : cancel_(std::move(cancel)) {}
    Callback cancel_;
  };

  // The loop belongs to this thread until another calls Run.
  static absl::StatusOr<std::unique_ptr<EventLoop>> Create();

  // --- On the loop's thread.

  // Calls back while `fd` is readable or hung up. The handle must go before `fd` is closed.
  absl::StatusOr<Handle> Watch(int fd, Callback callback);
  // As Watch, but leaves unread data unnoticed.
  absl::StatusOr<Handle> WatchForHangUp(int fd, Callback callback);
  [[nodiscard]] Handle After(Nanos delay, Callback callback);

  // Has `worker` run `work`, and then calls `then` here with the result. Destroying the handle
  // cancels only `then`. This loop must outlive the worker.
  template <typename Work, typename Then>
  [[nodiscard]] Handle Delegate(EventLoop& worker, Work work, Then then) {
    auto wanted = std::make_shared<bool>(true);
    worker.Post([this, wanted, work = std::move(work), then = std::move(then)]() mutable {
      Post([wanted, result = work(), then = std::move(then)]() mutable {
        if (*wanted) then(std::move(result));
      });
    });
    return Handle([wanted] { *wanted = false; });
  }

  // Serves until Stop, and then runs the jobs that are left.
  void Run();
  void Stop();

  // One turn, waiting at most `patience`. Timers that are due within `skip` fire too.
  void Step(Nanos patience = 0, Nanos skip = 0);

  // --- On any thread.

  bool IsCurrent() const { return thread_.load() == std::this_thread::get_id(); }

  // Jobs run in the order in which they were posted. False, and dropped, once the loop has stopped.
  bool Post(Job job);

  // Runs `work` on the loop, after what has been posted, and waits for it. False if the loop had
  // stopped.
  [[nodiscard]] bool TryCall(absl::FunctionRef<void()> work);

  // As TryCall, for a caller that the loop is sure to outlast. Returns what `work` does.
  template <typename Work>
  auto Call(Work work) {
    if constexpr (std::is_void_v<decltype(work())>) {
      if (!TryCall(work)) std::abort();
    } else {
      std::optional<decltype(work())> result;
      if (!TryCall([&] { result.emplace(work()); })) std::abort();
      return *std::move(result);
    }
  }

  // How long the present job has been running, or a watch or timer beyond its first second. Else 0.
  Nanos BusyFor() const;

 private:
  EventLoop() = default;
  absl::StatusOr<Handle> WatchFor(uint32_t events, int fd, Callback callback);
  void RunPosted();
  void Dispatch(absl::FunctionRef<void()> callback);

  shm::Fd epoll_;
  shm::Fd posted_event_;
  uint64_t next_id_ = 1;
  std::map<uint64_t, Callback> watches_;
  std::map<std::pair<Nanos, uint64_t>, Callback> timers_;
  std::atomic<std::thread::id> thread_ = std::this_thread::get_id();
  std::atomic<Nanos> busy_since_ = kNever;

  std::mutex mutex_;
  std::vector<Job> posted_;  // Guarded by mutex_.
  bool stopped_ = false;     // Written under mutex_, by the loop's thread alone.
};

}  // namespace nicd
