#include "daemon/drivers/xdp/attachment.h"

#include <algorithm>

#include "daemon/drivers/netdev.h"
#include "daemon/drivers/xdp/maps.h"

namespace nicd::xdp {
namespace {

// Beside the MTU, a chunk must hold an Ethernet header and two tags.
constexpr uint32_t kLargestUnscatteredMtu = Socket::kChunkPayloadBytes - 22;

absl::StatusOr<std::vector<Socket>> OpenEveryQueue(const Link& link, Socket::Mode mode) {
  const uint32_t queues = CountReceiveQueues(link.name);
  if (queues > kXdpMaxQueues) {
    return Refused("it has ", queues, " queues and the limit is ", int{kXdpMaxQueues},
                   "; use ethtool -L");
  }
  std::vector<Socket> sockets;
  for (uint32_t queue = 0; queue < queues; ++queue) {
    NICD_ASSIGN_OR_RETURN(Socket socket, Socket::Open(link.index, queue, mode));
    sockets.push_back(std::move(socket));
  }
  return sockets;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Attachment>> Attachment::Create(const Link& link,
                                                               const std::string& rx_mode,
                                                               const Filter& filter,
                                                               software::Stage& stage,
                                                               int alarm_fd) {
  std::unique_ptr<Attachment> self(new Attachment(stage));
  self->ifindex_ = link.index;
  NICD_RETURN_IF_ERROR(self->AttachProgram(rx_mode, filter));

  const bool zero_copy = self->mode_ == "native" && rx_mode != "native";
  auto sockets = self->OpenSockets(link, zero_copy, filter.fragments());
  if (zero_copy && sockets.ok()) {
    self->mode_ = "zero-copy";
    self->reason_ = "the device writes straight into nicd's memory";
  } else if (zero_copy && absl::IsUnimplemented(sockets.status())) {
    self->reason_ = absl::StrCat("zero-copy was refused: ", sockets.status().message());
    if (rx_mode != "auto") return Refused(self->reason_, "; try --rx-mode auto");
    sockets = self->OpenSockets(link, /*zero_copy=*/false, filter.fragments());
  }
  if (absl::IsUnimplemented(sockets.status())) {
    return Refused("an AF_XDP socket was refused: ", sockets.status().message());
  }
  NICD_RETURN_IF_ERROR(sockets.status());
  if (rx_mode != "auto") self->reason_ = "as requested";

  for (Socket& socket : *sockets) {
    NICD_ASSIGN_OR_RETURN(software::Sorter* const sorter, stage.SorterFor(self->tasks_.size()));
    auto task = std::make_unique<ReceiveTask>(std::move(socket), *sorter, alarm_fd);
    NICD_RETURN_IF_ERROR(filter.SetSocket(self->tasks_.size(), task->wake_fd()));
    NICD_RETURN_IF_ERROR(task->poller().Add(*task));
    self->tasks_.push_back(std::move(task));
  }
  return self;
}

void Attachment::Stop() {
  program_link_.Reset();
  Drain();
}

Attachment::~Attachment() {
  Stop();
  for (const auto& task : tasks_) task->poller().Remove(*task);
}

absl::Status Attachment::AttachProgram(const std::string& rx_mode, const Filter& filter) {
  bool native = rx_mode != "generic";
  absl::StatusOr<shm::Fd> attached = filter.Attach(ifindex_, native);
  if (native && !attached.ok() && !absl::IsAlreadyExists(attached.status())) {
    reason_ = Message(attached.status());
    if (rx_mode != "auto") return Refused(reason_, "; try --rx-mode auto");
    native = false;
    attached = filter.Attach(ifindex_, native);
  }
  if (!attached.ok()) return Refused(attached.status().message());
  program_link_ = *std::move(attached);
  mode_ = native ? "native" : "generic";
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Socket>> Attachment::OpenSockets(const Link& link, bool zero_copy,
                                                            bool fragments) {
  if (fragments) {
    scatter_ = true;
    auto sockets = OpenEveryQueue(link, {.zero_copy = zero_copy, .scatter = true});
    if (!absl::IsUnimplemented(sockets.status())) return sockets;
    if (zero_copy && link.mtu > kLargestUnscatteredMtu) return sockets;
  }
  if (link.mtu > kLargestUnscatteredMtu) {
    return absl::UnimplementedError(absl::StrCat("an MTU above ", kLargestUnscatteredMtu,
                                                 " needs Linux 6.6; lower it with ip link"));
  }
  scatter_ = false;
  return OpenEveryQueue(link, {.zero_copy = zero_copy, .scatter = false});
}

bool Attachment::Covers(const Link& link) const {
  return link.index == ifindex_ && CountReceiveQueues(link.name) == tasks_.size() &&
         (scatter_ || link.mtu <= kLargestUnscatteredMtu);
}

SocketDrops Attachment::Drops() const {
  SocketDrops sums;
  for (const auto& task : tasks_) {
    const SocketDrops drops = task->socket().Drops();
    sums.frames += drops.frames;
    if (task->socket().mode().zero_copy) sums.failed_refills += drops.failed_refills;
  }
  return sums;
}

void Attachment::LookForDrops() {
  if (std::ranges::any_of(tasks_, &ReceiveTask::HasUnreportedDrops)) Drain();
}

void Attachment::Drain() {
  for (const auto& task : tasks_) {
    const uint32_t mark = task->Mark();
    if (mark == task->socket().rx().consumed() && !task->HasUnreportedDrops()) continue;
    task->poller().Run([&] { task->NoteDrops(mark); });
    for (bool done = false; !done;) {
      task->poller().Run([&] { done = task->DrainTo(mark); });
      if (!done) stage_.Flush();
    }
  }
  stage_.Flush();
}

}  // namespace nicd::xdp
