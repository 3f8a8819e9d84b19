// A sender and a receiver on two cores, and the rates that they reach.
#pragma once

#include <string>

#include "tools/bench/hop/workload.h"

namespace nicd::bench {

class Runner {
 public:
  Runner(std::string name, const Pair& pair);

  const std::string& name() const { return name_; }
  Outcome Run(const Order& order);

  // Warms up, and sizes the rounds for payloads of `bytes` to about ten milliseconds.
  void Calibrate(uint32_t bytes);
  double MeasureMpps();

 private:
  std::string name_;
  Worker sender_;
  Worker receiver_;
  Order round_;
};

}  // namespace nicd::bench
