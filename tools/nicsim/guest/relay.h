// In the guest: a control socket whose requests go to the card through a serial port, which only
// one process can have open.
#pragma once

#include <string>

namespace nicsim {

// Returns 0 once the socket listens, and leaves a process behind to serve it. Throws Error.
int StartRelay(const std::string& port, const std::string& socket_path);

}  // namespace nicsim
