#include "daemon/drivers/xdp/socket.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <cstring>

#include "daemon/dataplane/sealed_memory.h"

namespace nicd::xdp {
namespace {

constexpr useconds_t kBusyPauseMicroseconds = 2000;

absl::StatusOr<Memory> Map(size_t bytes, int flags, int fd, uint64_t offset) {
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) return SystemError("mapping an AF_XDP socket's memory");
  return Memory(static_cast<uint8_t*>(address), Unmap{bytes});
}

template <typename Entry>
absl::StatusOr<Ring<Entry>> MapRing(int fd, uint64_t page, const xdp_ring_offset& offsets,
                                    uint32_t size) {
  NICD_ASSIGN_OR_RETURN(
      Memory memory, Map(offsets.desc + size * sizeof(Entry), MAP_SHARED | MAP_POPULATE, fd, page));
  return Ring<Entry>(std::move(memory), offsets, size);
}

}  // namespace

void Unmap::operator()(uint8_t* address) const { munmap(address, bytes); }

absl::StatusOr<Socket> Socket::Open(uint32_t ifindex, uint32_t queue, Mode mode, Nanos deadline) {
  Socket result;
  result.mode_ = mode;
  result.fd_.Reset(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!result.fd_) {
    if (errno == EPERM) return Refused("nicd needs CAP_NET_RAW for an AF_XDP socket");
    if (errno == EAFNOSUPPORT) return Refused("this kernel lacks AF_XDP (CONFIG_XDP_SOCKETS)");
    return SystemError("opening an AF_XDP socket");
  }
  NICD_RETURN_IF_ERROR(result.MakeRings(/*sends=*/queue == 0));
  NICD_RETURN_IF_ERROR(result.Bind(ifindex, queue, deadline));
  return result;
}

absl::Status Socket::MakeRings(bool sends) {
  const uint32_t chunks = mode_.receive_chunks;
  const size_t umem_bytes = size_t{chunks + (sends ? kSendChunks : 0)} * kChunkBytes;
  NICD_ASSIGN_OR_RETURN(umem_, Map(umem_bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Registering it faults it in.
  if (mode_.numa_node) PreferNode({umem_.get(), umem_bytes}, *mode_.numa_node);
  // Later kernels read the padding at the end as a field.
  xdp_umem_reg umem;
  std::memset(&umem, 0, sizeof umem);
  umem.addr = reinterpret_cast<uintptr_t>(umem_.get());
  umem.len = umem_bytes;
  umem.chunk_size = kChunkBytes;
  if (setsockopt(fd(), SOL_XDP, XDP_UMEM_REG, &umem, sizeof umem) != 0) {
    if (errno != ENOBUFS) return SystemError("registering an AF_XDP socket's memory");
    return Exhausted("each of its queues needs up to ", umem_bytes >> 20,
                     " MiB of locked memory; give nicd CAP_IPC_LOCK, or raise ulimit -l");
  }
  // The kernel wants a completion ring even of a socket that only receives.
  for (const int ring : {XDP_RX_RING, XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING}) {
    if (setsockopt(fd(), SOL_XDP, ring, &chunks, sizeof chunks) != 0) {
      return SystemError("making an AF_XDP ring");
    }
  }
  if (sends && setsockopt(fd(), SOL_XDP, XDP_TX_RING, &kSendChunks, sizeof kSendChunks) != 0) {
    return SystemError("making an AF_XDP ring");
  }
  xdp_mmap_offsets offsets = {};
  socklen_t length = sizeof offsets;
  if (getsockopt(fd(), SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &length) != 0) {
    return SystemError("finding the AF_XDP rings");
  }
  NICD_ASSIGN_OR_RETURN(rx_, MapRing<xdp_desc>(fd(), XDP_PGOFF_RX_RING, offsets.rx, chunks));
  NICD_ASSIGN_OR_RETURN(fill_,
                        MapRing<uint64_t>(fd(), XDP_UMEM_PGOFF_FILL_RING, offsets.fr, chunks));
  for (uint32_t i = 0; i < chunks; ++i) fill_[i] = uint64_t{i} * kChunkBytes;
  fill_.ProduceTo(chunks);
  if (!sends) return absl::OkStatus();
  NICD_ASSIGN_OR_RETURN(tx_, MapRing<xdp_desc>(fd(), XDP_PGOFF_TX_RING, offsets.tx, kSendChunks));
  NICD_ASSIGN_OR_RETURN(
      completions_, MapRing<uint64_t>(fd(), XDP_UMEM_PGOFF_COMPLETION_RING, offsets.cr, chunks));
  return absl::OkStatus();
}

absl::Status Socket::Bind(uint32_t ifindex, uint32_t queue, Nanos deadline) const {
  const sockaddr_xdp address = {
      .sxdp_family = AF_XDP,
      .sxdp_flags =
          static_cast<uint16_t>(XDP_USE_NEED_WAKEUP | (mode_.zero_copy ? XDP_ZEROCOPY : XDP_COPY) |
                                (mode_.scatter ? kBindScatter : 0)),
      .sxdp_ifindex = ifindex,
      .sxdp_queue_id = queue};
  while (bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EBUSY) return absl::UnimplementedError(ErrorText(errno));
    if (Now() > deadline) {
      return absl::AlreadyExistsError(
          absl::StrCat("another program has an AF_XDP socket on its queue ", queue, "; stop that"));
    }
    usleep(kBusyPauseMicroseconds);
  }
  return absl::OkStatus();
}

void Socket::WakeReceive() const { recv(fd(), nullptr, 0, MSG_DONTWAIT); }

bool Socket::IsBound() const { return recv(fd(), nullptr, 0, MSG_DONTWAIT) == 0 || errno != ENXIO; }

int Socket::WakeSend() const { return send(fd(), nullptr, 0, MSG_DONTWAIT) < 0 ? errno : 0; }

SocketDrops Socket::Drops() const {
  xdp_statistics counters = {};
  socklen_t length = sizeof counters;
  getsockopt(fd(), SOL_XDP, XDP_STATISTICS, &counters, &length);
  return SocketDrops::Of(counters);
}

}  // namespace nicd::xdp
