#include <getopt.h>

#include <charconv>
#include <cstring>
#include <iostream>

#include "tests/soak/campaign.h"

namespace {

constexpr uint64_t kMaxNumber = 1'000'000'000'000;

std::optional<nicd::soak::Plan> ParsePlan(int argc, char** argv) {
  nicd::soak::Plan plan;
  const option flags[] = {{"seed", required_argument, nullptr, 's'},
                          {"packets", required_argument, nullptr, 'p'},
                          {"faults", required_argument, nullptr, 'f'},
                          {}};
  for (int flag = 0; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    if (flag == '?') return std::nullopt;
    uint64_t& value = flag == 's' ? plan.seed : flag == 'p' ? plan.packets : plan.faults;
    const char* const end = optarg + std::strlen(optarg);
    const auto [stop, error] = std::from_chars(optarg, end, value);
    if (error != std::errc() || stop != end || value == 0 || value > kMaxNumber)
      return std::nullopt;
  }
  return optind == argc ? std::optional(plan) : std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  const std::optional<nicd::soak::Plan> plan = ParsePlan(argc, argv);
  if (!plan) {
    std::cerr << "usage: soak [--seed N] [--packets N] [--faults N], each from 1 to 10^12\n";
    return 2;
  }
  try {
    nicd::soak::Campaign(*plan).Run();
  } catch (const std::exception& error) {
    std::cerr << "soak: failed with seed " << plan->seed << ": " << error.what() << "\n";
    return 1;
  }
  return 0;
}
