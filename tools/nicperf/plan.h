// What the command line asks for, as a list of tests.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tools/nicperf/engine/resources.h"
#include "tools/nicperf/engine/test.h"

namespace nicperf {

struct Options {
  std::string server;  // Empty for the server itself.
  std::string bind;
  uint16_t port = 18515;
  bool json = false;
  bool self = false;  // Be both ends.
  LocalOptions local;

  Test test;  // Each of these lists multiplies it.
  std::vector<uint32_t> sizes;
  std::vector<uint32_t> threads = {1};
  std::vector<uint32_t> depths;
  bool sweep = false;  // Also with each technique on and off.
};

// The options, or the status to exit with once help or an error has been printed.
std::variant<Options, int> ParseFlags(int argc, const char* const* argv);

// All are checked, so that a bad one is refused before any runs.
absl::StatusOr<std::vector<Test>> PlanTests(const Options& options, bool has_thread_domains);

// "plain", or the techniques that are on: "doorbell+throttle".
std::string Techniques(const Test& test);

// Those that this process may run on, counting hyperthreads of one core once.
uint32_t PhysicalCores();

}  // namespace nicperf
