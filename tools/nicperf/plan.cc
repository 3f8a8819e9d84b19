#include "tools/nicperf/plan.h"

#include <sched.h>

#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace nicperf {
namespace {

constexpr size_t kMaxTests = 4096;

// None, each alone, and all together.
std::vector<Test> Variants(Test base, bool has_thread_domains) {
  base.clear_private_doorbells();
  base.clear_throttle();
  base.clear_tune_throttle();
  base.clear_backoff();
  std::vector<void (Test::*)(bool)> switches = {&Test::set_tune_throttle};
  if (has_thread_domains) switches.insert(switches.begin(), &Test::set_private_doorbells);
  if (base.operation() == Test::CAS) switches.push_back(&Test::set_backoff);
  std::vector<Test> variants = {base};
  Test all = base;
  for (const auto turn : switches) {
    (variants.emplace_back(base).*turn)(true);
    (all.*turn)(true);
  }
  if (switches.size() > 1) variants.push_back(all);
  return variants;
}

}  // namespace

absl::StatusOr<std::vector<Test>> PlanTests(const Options& options, bool has_thread_domains) {
  const std::vector<Test> variants =
      options.sweep ? Variants(options.test, has_thread_domains) : std::vector{options.test};
  if (variants.size() * options.sizes.size() * options.threads.size() * options.depths.size() >
      kMaxTests) {
    return nicd::Invalid("that is more than ", kMaxTests, " tests; shorten the lists");
  }
  std::vector<Test> tests;
  for (const uint32_t bytes : options.sizes) {
    for (const uint32_t threads : options.threads) {
      for (const uint32_t depth : options.depths) {
        for (Test test : variants) {
          test.set_bytes(bytes);
          test.set_threads(threads);
          test.set_depth(depth);
          if (options.sizes.size() > 1 && bytes > kMaxInlineBytes) test.clear_send_inline();
          NICD_RETURN_IF_ERROR(Check(test, 1));
          tests.push_back(test);
        }
      }
    }
  }
  return tests;
}

std::string Techniques(const Test& test) {
  std::vector<std::string> names;
  if (test.private_doorbells()) names.emplace_back("doorbell");
  if (test.tune_throttle()) names.emplace_back("throttle");
  if (test.throttle() != 0) names.push_back(absl::StrCat("throttle=", test.throttle()));
  if (test.backoff()) names.emplace_back("backoff");
  return names.empty() ? "plain" : absl::StrJoin(names, "+");
}

uint32_t PhysicalCores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cores.insert(nicd::ReadLine(absl::StrCat("/sys/devices/system/cpu/cpu", cpu,
                                             "/topology/thread_siblings_list"))
                     .value_or(absl::StrCat(cpu)));
  }
  return cores.size();
}

}  // namespace nicperf
