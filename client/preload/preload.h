// What the libraries that `nicctl run` preloads have in common. docs/guide/programs.md is their
// manual.
#pragma once

#include <dlfcn.h>
#include <nicd/nicd.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>

// Defines the symbol `name` under another name in C++, so that the system's headers, which may
// declare it inline or with attributes, do not get in the way.
#define NICD_INTERPOSE(result, name, ...)                                                  \
  extern "C" [[gnu::visibility("default")]] result Our_##name(__VA_ARGS__) __asm__(#name); \
  result Our_##name(__VA_ARGS__)

// The function that ours hides, of the type `pointer`. `find` takes its name, and runs once.
#define NICD_HIDDEN(pointer, name, find)                                     \
  ([] {                                                                      \
    static constinit std::atomic<void*> found = nullptr;                     \
    if (found.load(std::memory_order_relaxed) == nullptr) [[unlikely]]       \
      found.store(find(#name), std::memory_order_relaxed);                   \
    return reinterpret_cast<pointer>(found.load(std::memory_order_relaxed)); \
  }())

namespace nicd::preload {

using Nanos = int64_t;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kNever = INT64_MAX;

inline Nanos Now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline timespec ToTimespec(Nanos time) { return {time / kSecond, time % kSecond}; }

// A time-out that starts when it is first looked at, so that a call which need not wait reads no
// clock.
class Deadline {
 public:
  explicit Deadline(Nanos timeout = kNever) : timeout_(timeout) {}

  Nanos Left() {
    if (timeout_ == 0 || timeout_ == kNever) return timeout_;
    if (start_ == 0) start_ = Now();
    return std::max<Nanos>(timeout_ - (Now() - start_), 0);
  }

 private:
  Nanos timeout_;
  Nanos start_ = 0;
};

// For ppoll, which takes no pointer for no limit.
class Timeout {
 public:
  explicit Timeout(Nanos time) : value_(ToTimespec(time)), forever_(time == kNever) {}
  const timespec* get() const { return forever_ ? nullptr : &value_; }

 private:
  timespec value_;
  bool forever_;
};

inline void* FindNext(const char* name) { return dlsym(RTLD_NEXT, name); }

// A line on standard error, past the program's buffers.
inline void Say(const std::string& text) {
  const int error = errno;
  const std::string line = "nicd: " + text + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  errno = error;
}

template <auto kFree>
struct Freed {
  void operator()(auto* pointer) const { kFree(pointer); }
};
using Reader = std::unique_ptr<nicd_reader, Freed<nicd_detach>>;
using FlowList = std::unique_ptr<nicd_flow, Freed<nicd_free_flows>>;

inline constexpr size_t kPrefetchedAhead = 16;

// Another core or the card has just written it. The processor's own prefetcher takes over from
// here.
inline void Prefetch(const nicd_entry& entry) {
  __builtin_prefetch(entry.data);
  __builtin_prefetch(entry.data + 64);
}

inline nicd_info InfoOf(nicd_reader* reader) {
  nicd_info info = {.size = sizeof info};
  nicd_get_info(reader, &info);
  return info;
}

}  // namespace nicd::preload
