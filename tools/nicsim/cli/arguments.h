// The command line's vocabulary.
#pragma once

#include <string>
#include <string_view>

#include "tools/nicsim/simulator.h"

namespace nicsim {

class UsageError : public Error {
 public:
  using Error::Error;
};

// Throws UsageError.
Fault FaultArgument(std::string_view text);

// Prints a line on stderr, with control characters escaped.
void Complain(std::string_view message);

// A file that is installed with nicsim. Throws Error.
std::string FindCompanion(const std::string& name);

}  // namespace nicsim
