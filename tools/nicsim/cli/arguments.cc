#include "tools/nicsim/cli/arguments.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

namespace nicsim {

Fault FaultArgument(std::string_view text) {
  const std::optional<Fault> fault = ParseFault(text);
  if (!fault) throw UsageError("'" + std::string(text) + "' is not a fault");
  return *fault;
}

void Complain(std::string_view message) {
  std::fputs("nicsim: ", stderr);
  for (const unsigned char c : message)
    std::fprintf(stderr, c < 0x20 || c == 0x7f ? "\\x%02x" : "%c", c);
  std::fputc('\n', stderr);
}

std::string FindCompanion(const std::string& name) {
  namespace fs = std::filesystem;
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {".", "../lib/nicd"}) {
    std::string path = (here / place / name).lexically_normal();
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  throw Error(name + " is neither in " + here.string() + " nor in ../lib/nicd from there");
}

}  // namespace nicsim
