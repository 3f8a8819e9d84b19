// Clocks, cores and scratch space for benchmarks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/status.h"

namespace nicd::bench {

inline void Require(bool condition, absl::string_view what) {
  if (!condition) throw std::runtime_error(std::string(what));
}
inline void Require(const absl::Status& status) { Require(status.ok(), status.message()); }
template <typename T>
T Must(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// The counter that all cores share: on x86-64 the TSC, which runs at the nominal clock rate.
inline uint64_t Ticks() {
#if defined(__x86_64__)
  asm volatile("lfence" ::: "memory");
  return __builtin_ia32_rdtsc();
#else
  uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
  return ticks;
#endif
}
double TicksPerNanosecond();

// Exact, by single-stepping, since virtual machines often have no counters. x86-64 only.
std::optional<uint64_t> CountInstructions(const std::function<void()>& work);

// Two of the cores that the process started with, on different physical cores if it can tell.
std::array<uint32_t, 2> TwoCores();
void PinTo(uint32_t core);

std::string DescribeMachine();

// Moves the process into a network namespace with no way out, in which it has every capability.
void EnterPrivateNetwork();
// Runs a shell command, and throws if it fails.
void Shell(const std::string& command);

class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ~ScratchDirectory();
  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/nicd-bench.XXXXXX";
};

}  // namespace nicd::bench
