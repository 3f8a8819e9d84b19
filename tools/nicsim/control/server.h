// The model's end of the control socket.
#pragma once

#include "tools/nicsim/kernel/model.h"

namespace nicsim {

// Answers one client's requests until it leaves.
void ServeClient(Model& model, int socket);

}  // namespace nicsim
