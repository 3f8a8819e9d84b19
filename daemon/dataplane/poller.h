// A thread that polls tasks. It never allocates, locks or logs.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/status.h"
#include "shm/fd.h"

namespace nicd {

// A source of work, such as a card's receive queue.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // Does one bounded piece of work. False if there was none.
  virtual bool Poll() = 0;

  // The rest serves a poller that sleeps when idle.
  virtual int wake_fd() const { return -1; }
  // Returns kNever if new work will make wake_fd readable, else how long the poller may sleep.
  // A Poll follows, so work that came just before is not missed.
  virtual Nanos Arm() = 0;
  // wake_fd is readable; makes it not so.
  virtual void Woken() {}

 private:
  friend class Poller;
  uint32_t slot_ = 0;
  bool worked_ = false;  // Since the poller last sorted its tasks.
  bool armed_ = false;
};

// Work that is kept off the packet path, for when the poller is idle or has put it off long enough.
class Deferred {
 protected:
  ~Deferred() = default;

 private:
  friend class Poller;
  // Returns when to be called again, or kNever.
  virtual Nanos RunDeferred(Nanos now) = 0;

  Deferred* next_ = nullptr;
  bool scheduled_ = false;
};

// Has counters, which it writes to a page of counters.h when its poller is asked for them.
class Publisher {
 protected:
  ~Publisher() = default;

 private:
  friend class Poller;
  virtual void PublishCounters() = 0;

  Publisher* previous_ = nullptr;
  Publisher* next_ = nullptr;
};

class Poller {
 public:
  static constexpr uint32_t kMaxTasks = 1 << 16;

  // With a core it is pinned there and spins; without, it sleeps when idle.
  static absl::StatusOr<std::unique_ptr<Poller>> Create(uint32_t id, std::optional<uint32_t> core);
  ~Poller();

  uint32_t id() const { return id_; }
  std::optional<uint32_t> core() const { return core_; }

  // --- On any other thread.

  // Until this is called the caller's thread stands in for the poller's, through Step.
  absl::Status Start();

  // Runs `command` on the poller between two passes, and returns when it has. Whatever the command
  // takes out of the poller's reach may then be freed. Callers take turns, so a command must be
  // brief: whatever allocates, or grows with the number of rules, is done beforehand.
  void Run(absl::FunctionRef<void()> command);

  // Asks for all counters to be published, a few in each pass, and does not wait. An answer also
  // shows that the poller is alive.
  uint64_t Post();
  bool HasAnswered(uint64_t ticket) const {
    return answered_.load(std::memory_order_acquire) >= ticket;
  }
  uint64_t busy_ns() const { return busy_ns_.load(std::memory_order_relaxed); }
  uint64_t sleeps() const { return sleeps_.load(std::memory_order_relaxed); }

  absl::Status Add(Task& task);
  void Remove(Task& task);

  std::span<Task* const> tasks() const { return tasks_; }
  uint32_t queues() const { return queues_; }
  void CountQueues(int change) { queues_ += static_cast<uint32_t>(change); }

  // --- On the poller.

  // One pass, as the poller's thread makes it. Returns whether a task may have more work. Reading
  // the clock costs as much as a packet does, so that and the deferred work wait for an idle pass,
  // or else for many polls.
  bool Turn() {
    const uint32_t before = polls_;
    const bool more = PollTasks();
    if (polls_ == before) {
      if (++idle_passes_ == kPollsPerTick || has_fresh_work_) Tick(/*busy=*/false);
    } else if (more || polls_ >= kPollsPerTick) [[unlikely]] {
      Tick(/*busy=*/true);
    }
    return more;
  }

  // One pass and its deferred work, at a time of the caller's choosing. Returns whether any task
  // had work.
  bool Step(Nanos now);

  Nanos now() const { return now_; }  // When the clock was last read.

  void Schedule(Deferred& work) {
    has_fresh_work_ = true;
    if (work.scheduled_) return;
    work.scheduled_ = true;
    work.next_ = std::exchange(deferred_, &work);
  }
  void Cancel(Deferred& work);

  void Enlist(Publisher& publisher);
  void Delist(Publisher& publisher);

  // For a command that gives a task new work, or that undoes its arming.
  void Wake(Task& task);

 private:
  static constexpr uint32_t kPollsPerTurn = 8;
  static constexpr uint32_t kPollsPerTick = 32;  // Or idle passes.

  Poller(uint32_t id, std::optional<uint32_t> core) : id_(id), core_(core) {}

  void Loop();
  void CallAttention();
  void Attend();
  bool PublishSome();
  // Returns whether some task had work at its last poll.
  bool PollTasks() {
    const uint32_t before = polls_;
    bool more = false;
    for (uint32_t slot = 0; slot < hot_; ++slot) {
      Task& task = *tasks_[slot];
      for (uint32_t turn = 1; task.Poll(); ++turn) {
        task.worked_ = true;
        ++polls_;
        if (turn < kPollsPerTurn) continue;
        more = true;
        break;
      }
    }
    if (hot_ != tasks_.size()) more |= PollColdTasks(/*busy=*/polls_ != before);
    return more;
  }
  bool PollColdTasks(bool busy);
  void Tick(bool busy);
  void DoPeriodicWork(bool busy);
  void CoolIdleTasks();
  void MarkActive(Task& task);
  void SwapTasks(uint32_t a, uint32_t b);
  void RunDeferredWork(Nanos now);
  bool Sleep(Nanos now);
  void AdaptSpin();

  // tasks_[0, hot_) had work lately and are polled in every pass; the rest take turns, so that
  // idle queues cost a busy one almost nothing.
  std::vector<Task*> tasks_;
  uint32_t hot_ = 0;
  uint32_t next_cold_ = 0;
  Nanos next_cooling_ = 0;
  Nanos now_ = 0;

  uint32_t polls_ = 0;  // That found work. These two count from `now_`.
  uint32_t idle_passes_ = 0;
  Nanos idle_pass_ = 0;  // How long one takes.
  Nanos last_work_ = 0;
  Nanos spin_ = 0;  // For how long after that it does not sleep.

  Deferred* deferred_ = nullptr;
  bool has_fresh_work_ = false;
  Nanos deferred_due_ = kNever;  // What the last RunDeferred calls asked for.
  Nanos next_busy_run_ = 0;      // No settling before this while there is work.

  Publisher* publishers_ = nullptr;
  Publisher* next_publisher_ = nullptr;  // Null between two rounds of publishing.
  uint64_t answering_ = 0;               // The ticket that this round is for.

  std::atomic<uint64_t> busy_ns_ = 0;
  std::atomic<uint64_t> sleeps_ = 0;
  bool stopping_ = false;

  // The only shared word that every pass reads. It is set after `command_` or `posted_`.
  alignas(128) std::atomic<bool> attention_ = false;
  std::atomic<const absl::FunctionRef<void()>*> command_ = nullptr;
  std::atomic<uint64_t> posted_ = 0;
  std::atomic<uint64_t> answered_ = 0;
  std::mutex callers_;  // Held by whoever is in Run, and never by the poller.
  const uint32_t id_;
  const std::optional<uint32_t> core_;
  std::atomic<uint32_t> queues_ = 0;
  shm::Fd epoll_;
  shm::Fd command_event_;
  shm::Fd done_event_;
  std::thread thread_;
};

}  // namespace nicd
