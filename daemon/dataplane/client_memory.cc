#include "daemon/dataplane/client_memory.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

namespace nicd {
namespace {

using shm::Mapping;

constexpr Nanos kWakeUpInterval = 20 * kMicrosecond;

// Sealed, since a client that could punch holes could stall the poller. Faulted in by the client,
// which is then charged for the memory: it can keep that after it has detached.
absl::Status CheckPrepared(const shm::Fd& region, absl::string_view what) {
  struct stat status = {};
  if (!shm::IsSealed(region.get()) || fstat(region.get(), &status) != 0 ||
      status.st_blocks * 512 < status.st_size) {
    return Invalid("the client has not faulted in and sealed its ", what,
                   "; use nicd's client library");
  }
  return absl::OkStatus();
}

// Keeps the poller from ever taking a page fault there. Locking is best effort, since it may
// exceed RLIMIT_MEMLOCK.
void MakeResident(const Mapping& mapping, int advice) {
  for (size_t at = 0; at < mapping.size(); at += Mapping::kSliceBytes) {
    const size_t bytes = std::min(mapping.size() - at, Mapping::kSliceBytes);
    madvise(mapping.data() + at, bytes, advice);
    mlock(mapping.data() + at, bytes);
  }
}

}  // namespace

absl::StatusOr<WritableRegion> WritableRegion::Create(const char* name, size_t bytes,
                                                      Writer writer) {
  WritableRegion made = {.fd = shm::CreateRegion(name, bytes)};
  if (made.fd)
    made.mapping =
        Mapping::Of(made.fd.get(), bytes, Mapping::Access::kReadWrite, Mapping::Pages::kOnDemand);
  if (!made.mapping || (writer == Writer::kDaemon && !shm::SealRegion(made.fd.get()))) {
    return SystemError("creating shared memory");
  }
  return made;
}

absl::Status WritableRegion::Adopt(absl::string_view what) {
  NICD_RETURN_IF_ERROR(CheckPrepared(std::exchange(fd, {}), what));
  MakeResident(mapping, MADV_POPULATE_WRITE);
  return absl::OkStatus();
}

absl::StatusOr<Mapping> MapClientWritten(shm::Fd region, size_t bytes, absl::string_view what) {
  NICD_RETURN_IF_ERROR(CheckPrepared(region, what));
  Mapping mapping =
      Mapping::Of(region.get(), bytes, Mapping::Access::kRead, Mapping::Pages::kOnDemand);
  if (!mapping) return SystemError("mapping a client's memory");
  MakeResident(mapping, MADV_POPULATE_READ);
  return mapping;
}

Nanos SendWakeUp(int socket, Nanos now) {
  // If the socket is full the client has wake-ups to read; if closed, the control thread knows.
  const char byte = 0;
  send(socket, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  return now + kWakeUpInterval;
}

}  // namespace nicd
