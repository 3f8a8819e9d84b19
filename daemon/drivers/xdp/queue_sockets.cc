#include "daemon/drivers/xdp/queue_sockets.h"

#include <map>
#include <mutex>

#include "absl/functional/function_ref.h"

namespace nicd::xdp {
namespace {

constexpr Nanos kPatienceForOurs = 2 * kSecond;
constexpr Nanos kPatience = 250 * kMillisecond;  // The socket may be of a nicd that has just ended.
constexpr Nanos kMemory = 60 * kSecond;

// This outlives an interface, since each try to open a device is a new one.
struct Recent {
  Nanos closed = 0;
  Nanos found_busy = 0;
  uint32_t busy_queue = 0;
};

void WithRecent(uint32_t ifindex, absl::FunctionRef<void(Recent&)> work) {
  static std::mutex mutex;
  static std::map<uint32_t, Recent> devices;
  const std::lock_guard lock(mutex);
  std::erase_if(devices, [](const auto& entry) {
    return std::max(entry.second.closed, entry.second.found_busy) + kMemory < Now();
  });
  work(devices[ifindex]);
}

}  // namespace

void NoteSocketsClosed(uint32_t ifindex) {
  WithRecent(ifindex, [](Recent& recent) { recent.closed = Now(); });
}

absl::StatusOr<std::vector<Socket>> OpenSockets(uint32_t ifindex, uint32_t first, uint32_t end,
                                                const Socket::Mode& mode) {
  Recent recent;
  WithRecent(ifindex, [&recent](const Recent& now) { recent = now; });
  std::map<uint32_t, Socket> opened;
  const auto open = [&](uint32_t queue, Nanos deadline) {
    absl::StatusOr<Socket> socket = Socket::Open(ifindex, queue, mode, deadline);
    WithRecent(ifindex, [&](Recent& next) {
      if (absl::IsAlreadyExists(socket.status())) {
        next.found_busy = Now();
        next.busy_queue = queue;
      } else if (socket.ok() && queue == next.busy_queue) {
        next.found_busy = 0;
      }
      if (!socket.ok() && !opened.empty()) next.closed = Now();
    });
    NICD_RETURN_IF_ERROR(socket.status());
    opened.emplace(queue, *std::move(socket));
    return absl::OkStatus();
  };
  // The queue that was busy goes first, so that while it still is, a try costs one socket.
  if (recent.found_busy != 0 && recent.busy_queue >= first && recent.busy_queue < end)
    NICD_RETURN_IF_ERROR(open(recent.busy_queue, /*deadline=*/0));
  for (uint32_t queue = first; queue < end; ++queue) {
    if (opened.contains(queue)) continue;
    NICD_RETURN_IF_ERROR(
        open(queue, std::max(Now() + kPatience, recent.closed + kPatienceForOurs)));
  }
  std::vector<Socket> sockets;
  for (auto& [queue, socket] : opened) sockets.push_back(std::move(socket));
  return sockets;
}

}  // namespace nicd::xdp
