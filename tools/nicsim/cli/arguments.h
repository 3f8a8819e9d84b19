// The command line's vocabulary.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/nicsim/simulator.h"

namespace nicsim {

extern const char kUsage[];

class UsageError : public Error {
 public:
  using Error::Error;
};

// These throw UsageError.
uint64_t NumberArgument(std::string_view option, std::string_view text, uint64_t min, uint64_t max);
Fault FaultArgument(std::string_view text);

// Prints a line on stderr, with control characters escaped.
void Complain(std::string_view message);

// The two forms of the command. They return an exit status, or throw Error.
int RunProgram(int argc, char** argv);
int RunControl(int argc, char** argv);

}  // namespace nicsim
