#include "tools/bench/common/machine.h"

#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/text.h"

namespace nicd::bench {

double TicksPerNanosecond() {
  static const double rate = [] {
    const Nanos start = Now();
    const uint64_t ticks = Ticks();
    usleep(50000);
    return static_cast<double>(Ticks() - ticks) / static_cast<double>(Now() - start);
  }();
  return rate;
}

std::optional<uint64_t> CountInstructions([[maybe_unused]] const std::function<void()>& work) {
#if defined(__x86_64__)
  static volatile uint64_t steps;
  steps = 0;
  const auto previous = signal(SIGTRAP, [](int) { steps = steps + 1; });
  constexpr uint64_t kTrapFlag = 0x100;
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | kTrapFlag);
  work();
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~kTrapFlag);
  signal(SIGTRAP, previous);
  return steps;
#else
  return std::nullopt;
#endif
}

std::array<uint32_t, 2> TwoCores() {
  static const std::array<uint32_t, 2> chosen = [] {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<uint32_t> cores;
    for (uint32_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) cores.push_back(core);
    }
    Require(cores.size() >= 2, "this benchmark needs two cores");
    const auto siblings = [](uint32_t core) {
      return ReadLine(
          absl::StrCat("/sys/devices/system/cpu/cpu", core, "/topology/thread_siblings_list"));
    };
    for (const uint32_t core : cores) {
      if (siblings(core) != siblings(cores[0])) return std::array{cores[0], core};
    }
    return std::array{cores[0], cores[1]};
  }();
  return chosen;
}

void PinTo(uint32_t core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  Require(sched_setaffinity(0, sizeof cores, &cores) == 0, "cannot pin to a core");
}

std::string DescribeMachine() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  std::string model = "unknown processor";
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) model = line.substr(line.find(':') + 2);
  }
  return absl::StrFormat("%s, %ld cores; a cycle is a tick of its %.2f GHz time-stamp counter.",
                         model, sysconf(_SC_NPROCESSORS_ONLN), TicksPerNanosecond());
}

void EnterPrivateNetwork() {
  if (unshare(CLONE_NEWNET) == 0) return;
  const std::string uid_map = absl::StrCat("0 ", geteuid(), " 1");
  const std::string gid_map = absl::StrCat("0 ", getegid(), " 1");
  Require(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0,
          "this benchmark needs root, or user namespaces");
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << uid_map;
  std::ofstream("/proc/self/gid_map") << gid_map;
}

void Shell(const std::string& command) {
  Require(std::system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str()) == 0,
          "failed: " + command);
}

ScratchDirectory::ScratchDirectory() {
  Require(mkdtemp(path_.data()) != nullptr, "cannot make a directory in /tmp");
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace nicd::bench
