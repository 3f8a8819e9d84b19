// The forms of the command. They return an exit status, or throw Error.
#pragma once

#include <string>
#include <vector>

#include "tools/nicsim/host/launch.h"

namespace nicsim {

struct ProgramRequest {
  Launch launch;
  std::string capture;
  char** program = nullptr;  // A null pointer ends it.
};

struct ControlRequest {
  std::vector<std::string> words;  // The socket, the command and its argument.
  int port = 0;
  bool lossless = false;
};

int RunProgram(const ProgramRequest& request);
int RunControl(const ControlRequest& request);

}  // namespace nicsim
