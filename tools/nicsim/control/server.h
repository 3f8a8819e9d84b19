// The model's end of the control socket.
#pragma once

#include <functional>

#include "tools/nicsim/card/board.h"

namespace nicsim {

// Runs `body` on a detached thread with a full signal mask, so that it never takes a signal meant
// for the program.
void Spawn(const char* name, std::function<void()> body);

// From now on, gives each client of `listener` a thread that runs `serve`.
void AcceptClients(int listener, const std::function<void(int socket)>& serve);

// Answers one client's requests until it leaves.
void ServeClient(Board& model, int socket);

}  // namespace nicsim
