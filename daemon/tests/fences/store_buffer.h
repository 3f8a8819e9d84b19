// A processor whose atomic stores reach memory as late as C++ allows: at its next full fence.
// Instrumented code runs on it. So one thread can play both sides of a race, with the worst timing.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

namespace nicd::test {

class Processor {
 public:
  ~Processor() { Drain(); }

  void Run(const std::function<void()>& code);
  void Drain();

  bool heeds_fences = true;
  std::map<volatile uint64_t*, uint64_t> stores;
};

}  // namespace nicd::test
