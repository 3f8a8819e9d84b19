// The command line's vocabulary.
#pragma once

#include <cstdint>
#include <optional>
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

// A file that is installed with nicsim. Throws Error.
std::string FindCompanion(const std::string& name);

// Steps through the options that precede a program. It throws UsageError.
class CommandLine {
 public:
  CommandLine(int argc, char** argv) : next_(argv + 1), end_(argv + argc) {}

  // False after the last.
  bool Next();
  bool Is(std::string_view name) const { return option_ == name; }

  std::string Value();
  uint64_t Number(uint64_t min, uint64_t max) { return NumberArgument(option_, Value(), min, max); }
  template <typename Parse>
  auto Choice(Parse parse) {
    const std::string name = Value();
    const auto choice = parse(name);
    if (!choice) throw UsageError(option_ + " does not take '" + name + "'");
    return *choice;
  }

  // The option must be one of those that every form takes.
  void ParseCardOption(Options& options);

  // What follows the options. A null pointer ends it.
  char** rest() const { return next_; }

 private:
  char** next_;
  char** end_;
  std::string option_;
  std::optional<std::string> attached_;
};

}  // namespace nicsim
