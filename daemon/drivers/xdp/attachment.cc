#include "daemon/drivers/xdp/attachment.h"

#include <algorithm>

#include "daemon/drivers/host/netdev.h"
#include "daemon/drivers/xdp/maps.h"
#include "daemon/drivers/xdp/queue_sockets.h"

namespace nicd::xdp {
namespace {

// Beside the MTU, a chunk must hold an Ethernet header and two tags.
constexpr uint32_t kLargestUnscatteredMtu = Socket::kChunkPayloadBytes - 22;

absl::Status CheckQueues(uint32_t queues) {
  if (queues <= kXdpMaxQueues) return absl::OkStatus();
  return Refused("it has ", queues, " queues and the limit is ", int{kXdpMaxQueues},
                 "; use ethtool -L");
}

}  // namespace

absl::Status Attachment::Check(const std::string& netdev) {
  NICD_ASSIGN_OR_RETURN(const Link link, FindLink(netdev));
  if (link.has_xdp_program) return Refused(AttachError(EBUSY, /*native=*/true).message());
  return CheckQueues(CountReceiveQueues(link.name));
}

absl::StatusOr<std::unique_ptr<Attachment>> Attachment::Create(const Link& link,
                                                               const std::string& rx_mode,
                                                               const Setup& setup) {
  std::unique_ptr<Attachment> self(new Attachment(setup, link.index));
  const absl::Status status = self->Start(link, rx_mode);
  if (absl::IsUnimplemented(status))
    return Refused("an AF_XDP socket was refused: ", status.message());
  NICD_RETURN_IF_ERROR(status);
  if (rx_mode != "auto") self->reason_ = "as requested";
  return self;
}

absl::Status Attachment::Start(const Link& link, const std::string& rx_mode) {
  const bool automatic = rx_mode == "auto";
  mode_ = automatic ? "zero-copy" : rx_mode;
  reason_ = "the device writes straight into nicd's memory";
  const auto step_down = [&](const char* mode, std::string reason) {
    mode_ = mode;
    reason_ = std::move(reason);
    return automatic ? absl::OkStatus() : Refused(reason_, "; try --rx-mode auto");
  };

  auto sockets = OpenEveryQueue(link, mode_ == "zero-copy");
  if (mode_ == "zero-copy" && absl::IsUnimplemented(sockets.status())) {
    NICD_RETURN_IF_ERROR(
        step_down("native", absl::StrCat("zero-copy was refused: ", sockets.status().message())));
    sockets = OpenEveryQueue(link, /*zero_copy=*/false);
  }
  NICD_RETURN_IF_ERROR(sockets.status());

  absl::StatusOr<shm::Fd> attached = setup_.filter.Attach(ifindex_, mode_ != "generic");
  if (mode_ != "generic" && !attached.ok() && !absl::IsAlreadyExists(attached.status())) {
    NICD_RETURN_IF_ERROR(step_down("generic", Message(attached.status())));
    if (socket_mode_.zero_copy) {
      sockets->clear();
      NoteSocketsClosed(ifindex_);
      NICD_ASSIGN_OR_RETURN(sockets, OpenEveryQueue(link, /*zero_copy=*/false));
    }
    attached = setup_.filter.Attach(ifindex_, /*native=*/false);
  }
  NICD_ASSIGN_OR_RETURN(program_link_, std::move(attached));
  return Poll(*std::move(sockets));
}

absl::StatusOr<std::vector<Socket>> Attachment::OpenEveryQueue(const Link& link, bool zero_copy) {
  const uint32_t queues = CountReceiveQueues(link.name);
  NICD_RETURN_IF_ERROR(CheckQueues(queues));
  const auto open = [&](bool scatter) {
    socket_mode_ = {zero_copy, scatter,
                    Socket::ZeroCopyChunks(zero_copy ? ReceiveRingSize(link.name) : 0),
                    setup_.numa_node};
    auto sockets = OpenSockets(ifindex_, 0, queues, socket_mode_);
    has_had_sockets_ |= sockets.ok();
    return sockets;
  };
  if (setup_.filter.fragments()) {
    auto sockets = open(/*scatter=*/true);
    if (!absl::IsUnimplemented(sockets.status())) return sockets;
    if (zero_copy && link.mtu > kLargestUnscatteredMtu) return sockets;
  }
  if (link.mtu > kLargestUnscatteredMtu) {
    return absl::UnimplementedError(absl::StrCat("an MTU above ", kLargestUnscatteredMtu,
                                                 " needs Linux 6.6; lower it with ip link"));
  }
  return open(/*scatter=*/false);
}

absl::Status Attachment::Poll(std::vector<Socket> sockets) {
  for (Socket& socket : sockets) {
    NICD_ASSIGN_OR_RETURN(software::Sorter* const sorter, setup_.stage.SorterFor(tasks_.size()));
    auto task = std::make_unique<ReceiveTask>(std::move(socket), *sorter, setup_.alarm_fd);
    NICD_RETURN_IF_ERROR(setup_.filter.SetSocket(tasks_.size(), task->wake_fd()));
    NICD_RETURN_IF_ERROR(task->poller().Add(*task));
    tasks_.push_back(std::move(task));
  }
  return absl::OkStatus();
}

absl::Status Attachment::GrowTo(uint32_t queues) {
  NICD_RETURN_IF_ERROR(CheckQueues(queues));
  NICD_ASSIGN_OR_RETURN(std::vector<Socket> sockets,
                        OpenSockets(ifindex_, tasks_.size(), queues, socket_mode_));
  return Poll(std::move(sockets));
}

void Attachment::Stop() {
  program_link_.Reset();
  Drain();
}

Attachment::~Attachment() {
  Stop();
  for (const auto& task : tasks_) task->poller().Remove(*task);
  tasks_.clear();
  if (has_had_sockets_) NoteSocketsClosed(ifindex_);
}

bool Attachment::Suits(const Link& link) const {
  return link.index == ifindex_ && (socket_mode_.scatter || link.mtu <= kLargestUnscatteredMtu) &&
         (!socket_mode_.zero_copy ||
          Socket::ZeroCopyChunks(ReceiveRingSize(link.name)) <= socket_mode_.receive_chunks);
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
      if (!done) setup_.stage.Flush();
    }
  }
  setup_.stage.Flush();
}

}  // namespace nicd::xdp
