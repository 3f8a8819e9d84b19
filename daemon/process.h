// Setting up the daemon's process, before it starts any thread.
#pragma once

#include <span>
#include <string>

#include "base/status.h"
#include "shm/fd.h"

namespace nicd {

// Makes the directory if need be, and locks it against a second daemon for the descriptor's life.
// `flag` names the option that chooses it.
absl::StatusOr<shm::Fd> ClaimDirectory(const std::string& path, mode_t mode,
                                       absl::string_view flag);

// Blocks SIGTERM, SIGINT and SIGHUP, and returns a signalfd for them. Ignores SIGPIPE.
absl::StatusOr<shm::Fd> TakeOverSignals();

// glibc would reserve 64 MiB of address space for each thread's own heap, whenever it chose to. No
// count of the memory that is left could then be trusted. Pollers never allocate.
void ShareOneHeap();

// Fails unless so many threads can run at once. No file tells that, as several limits share it.
absl::Status ProbeThreads(size_t count);

// Keeps this thread, and those it starts, off the pollers' cores if any other is allowed.
void AvoidCores(std::span<const uint32_t> cores);

}  // namespace nicd
