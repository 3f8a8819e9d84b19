// Opens sockets on a device's queues, without waiting long for one that is another program's.
#pragma once

#include <vector>

#include "daemon/drivers/xdp/socket.h"

namespace nicd::xdp {

// For the queues from `first` to before `end`. Fails as Socket::Open does.
absl::StatusOr<std::vector<Socket>> OpenSockets(uint32_t ifindex, uint32_t first, uint32_t end,
                                                const Socket::Mode& mode);

// The kernel frees a queue a little after its socket is closed, so the next opening waits longer.
void NoteSocketsClosed(uint32_t ifindex);

}  // namespace nicd::xdp
