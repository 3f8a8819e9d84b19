// What readers and senders have in common: memory that the client prepares, and wake-ups.
#pragma once

#include "base/clock.h"
#include "base/status.h"
#include "shm/region.h"

namespace nicd {

// Memory that the daemon has mapped writable, and that a client has yet to fault in.
struct WritableRegion {
  enum class Writer {
    kDaemon,  // It is sealed at once, so the client can only read it.
    kClient,  // The client seals it once it has its own mapping.
  };

  static absl::StatusOr<WritableRegion> Create(const char* name, size_t bytes, Writer writer);

  // Once the client has mapped it. Closes the descriptor.
  absl::Status Adopt(absl::string_view what);

  shm::Fd fd;
  shm::Mapping mapping;
};

// Maps, read-only, a region that the client writes, once the client has prepared it.
absl::StatusOr<shm::Mapping> MapClientWritten(shm::Fd region, size_t bytes, absl::string_view what);

// On a poller; never blocks. Returns the time before which that client gets no other.
Nanos SendWakeUp(int socket, Nanos now);

}  // namespace nicd
