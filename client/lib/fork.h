// Keeps a forked child from holding its parent's connections open.
#pragma once

#include <cstdint>

namespace nicd::lib {

// Holds off fork() in other threads, so that a child sees no descriptor that its owner has not
// recorded and no list half changed. Not recursive; never held while waiting.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();
};

// While it lives, a child calls `in_child(owner)` before fork() returns. Needs a ForkLock to start
// and to stop.
class ForkWatch {
 public:
  [[nodiscard]] bool Start(const ForkLock&, void (*in_child)(void*), void* owner);
  void Stop(const ForkLock&);

  // Differs between a process and each of its ancestors.
  static uint32_t Generation();

 private:
  static void AfterForkInChild();

  void (*in_child_)(void*) = nullptr;
  void* owner_ = nullptr;
  ForkWatch* next_ = nullptr;
};

}  // namespace nicd::lib
