#include <cerrno>
#include <cstring>
#include <iostream>

#include "tools/nicctl/flags.h"
#include "tools/nicctl/output/text.h"

int main(int argc, char** argv) {
  absl::Status status = nicd::ctl::Run(argc, argv);
  if (!std::cout.flush()) {
    status.Update(absl::DataLossError(std::string("cannot write to standard output: ") +
                                      std::strerror(errno)));
  }
  if (status.ok()) return 0;
  std::cerr << "nicctl: " + nicd::ctl::Printable(std::string(status.message())) + "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
