// The control thread's loop: descriptors, timers, and work posted by other threads.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "daemon/util/clock.h"
#include "daemon/util/status.h"
#include "shm/fd.h"

namespace nicd {

class EventLoop {
 public:
  using Callback = std::function<void()>;

  // Cancels a watch or timer when destroyed, which its own callback may do.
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

  static absl::StatusOr<std::unique_ptr<EventLoop>> Create();

  // Calls back while `fd` is readable or hung up. The handle must go before `fd` is closed.
  absl::StatusOr<Handle> Watch(int fd, Callback callback);
  [[nodiscard]] Handle After(Nanos delay, Callback callback);

  // From any other thread: runs `work` on the loop and waits. False once the loop has stopped.
  [[nodiscard]] bool Call(const Callback& work);

  // Serves until Stop is called from a callback.
  void Run();
  void Stop();

  // One turn, waiting at most `patience`. Timers that are due within `skip` fire too.
  void Step(Nanos patience = 0, Nanos skip = 0);

 private:
  struct Posted;

  EventLoop() = default;
  void RunPosted();

  shm::Fd epoll_;
  shm::Fd posted_event_;
  uint64_t next_id_ = 1;
  std::map<uint64_t, Callback> watches_;
  std::map<std::pair<Nanos, uint64_t>, Callback> timers_;

  std::mutex mutex_;
  std::vector<Posted*> posted_;  // Guarded by mutex_.
  bool stopped_ = false;         // Written under mutex_, by the loop's thread alone.
};

}  // namespace nicd
