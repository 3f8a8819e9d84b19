#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <iostream>

#include "tests/soak/campaign.h"
#include "tests/support/network.h"

namespace nicd::soak {
namespace {

constexpr uint64_t kMaxNumber = 1'000'000'000'000;

struct Arguments {
  Plan plan;
  std::vector<const Setup*> setups;
};

std::optional<Arguments> Parse(int argc, char** argv) {
  Arguments arguments;
  Plan& plan = arguments.plan;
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
  for (const Setup& setup : kSetups) {
    if (optind == argc || std::find(argv + optind, argv + argc, setup.name) != argv + argc)
      arguments.setups.push_back(&setup);
  }
  if (optind != argc && std::ssize(arguments.setups) != argc - optind) return std::nullopt;
  return arguments;
}

Plan ShareOf(const Setup& setup, const Arguments& arguments) {
  uint64_t shares = 0;
  for (const Setup* each : arguments.setups) shares += each->share;
  Plan plan = arguments.plan;
  for (uint64_t* total : {&plan.packets, &plan.faults})
    *total = (*total * setup.share + shares - 1) / shares;
  return plan;
}

int Main(int argc, char** argv) {
  const std::optional<Arguments> arguments = Parse(argc, argv);
  if (!arguments) {
    std::cerr << "usage: soak [--seed N] [--packets N] [--faults N] [SETUP...]\n"
                 "Each N is from 1 to 10^12, and the setups share the last two. They are:";
    for (const Setup& setup : kSetups) std::cerr << " " << setup.name;
    std::cerr << "\n";
    return 2;
  }
  for (const Setup* setup : arguments->setups) {
    if (setup->driver == Setup::Driver::kXdp && (geteuid() != 0 || !test::Network::Available())) {
      std::cout << "SKIPPED: needs root: a network namespace and an XDP program\n";
      continue;
    }
    try {
      Campaign(*setup, ShareOf(*setup, *arguments)).Run();
    } catch (const std::exception& error) {
      std::cerr << "soak: " << setup->name << " failed with seed " << arguments->plan.seed << ": "
                << error.what() << "\n";
      return 1;
    }
  }
  return 0;
}

}  // namespace
}  // namespace nicd::soak

int main(int argc, char** argv) { return nicd::soak::Main(argc, argv); }
