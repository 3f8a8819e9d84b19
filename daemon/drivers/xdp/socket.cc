#include "daemon/drivers/xdp/socket.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xdp/xsk.h>

#include "daemon/dataplane/sealed_memory.h"

namespace nicd::xdp {

// libxdp keeps pointers to the rings, so this never moves.
struct Socket::Xsk {
  Xsk() = default;
  Xsk(const Xsk&) = delete;
  ~Xsk() {
    xsk_socket__delete(socket);
    xsk_umem__delete(umem);
    if (memory != MAP_FAILED) munmap(memory, bytes);
  }

  void* memory = MAP_FAILED;
  size_t bytes = 0;
  xsk_umem* umem = nullptr;
  xsk_socket* socket = nullptr;
  xsk_ring_prod fill = {}, tx = {};
  xsk_ring_cons completions = {}, rx = {};
};

void Socket::Delete::operator()(Xsk* xsk) const { delete xsk; }

absl::StatusOr<Socket> Socket::Open(uint32_t ifindex, uint32_t queue, Mode mode, Nanos deadline) {
  Socket result;
  result.mode_ = mode;
  result.xsk_.reset(new Xsk);
  NICD_RETURN_IF_ERROR(result.Register(/*sends=*/queue == 0));
  NICD_RETURN_IF_ERROR(result.Bind(ifindex, queue, deadline));
  return result;
}

absl::Status Socket::Register(bool sends) {
  Xsk& xsk = *xsk_;
  const uint32_t chunks = mode_.receive_chunks;
  xsk.bytes = size_t{chunks + (sends ? kSendChunks : 0)} * kChunkBytes;
  xsk.memory = mmap(nullptr, xsk.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (xsk.memory == MAP_FAILED) return SystemError("mapping an AF_XDP socket's memory");
  memory_ = static_cast<uint8_t*>(xsk.memory);
  // Registering it faults it in.
  if (mode_.numa_node) PreferNode({memory_, xsk.bytes}, *mode_.numa_node);
  const xsk_umem_config config = {
      .fill_size = chunks, .comp_size = chunks, .frame_size = kChunkBytes};
  errno = -xsk_umem__create(&xsk.umem, memory_, xsk.bytes, &xsk.fill, &xsk.completions, &config);
  if (errno == EPERM) return Refused("nicd needs CAP_NET_RAW for an AF_XDP socket");
  if (errno == EAFNOSUPPORT) return Refused("this kernel lacks AF_XDP (CONFIG_XDP_SOCKETS)");
  if (errno == ENOBUFS) {
    return Exhausted("each of its queues needs up to ", xsk.bytes >> 20,
                     " MiB of locked memory; give nicd CAP_IPC_LOCK, or raise ulimit -l");
  }
  if (errno != 0) return SystemError("opening an AF_XDP socket and registering its memory");
  fd_ = xsk_umem__fd(xsk.umem);
  fcntl(fd_, F_SETFD, FD_CLOEXEC);
  fill_ = Ring<uint64_t>(xsk.fill);
  completions_ = Ring<uint64_t>(xsk.completions);
  for (uint32_t i = 0; i < chunks; ++i) fill_[i] = uint64_t{i} * kChunkBytes;
  fill_.ProduceTo(chunks);
  return absl::OkStatus();
}

absl::Status Socket::Bind(uint32_t ifindex, uint32_t queue, Nanos deadline) {
  constexpr useconds_t kBusyPauseMicroseconds = 2000;
  Xsk& xsk = *xsk_;
  const xsk_socket_config config = {
      .rx_size = mode_.receive_chunks,
      .tx_size = kSendChunks,
      .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
      .bind_flags =
          static_cast<uint16_t>(XDP_USE_NEED_WAKEUP | (mode_.zero_copy ? XDP_ZEROCOPY : XDP_COPY) |
                                (mode_.scatter ? kBindScatter : 0))};
  char name[IF_NAMESIZE];
  if (if_indextoname(ifindex, name) == nullptr) return absl::UnimplementedError(ErrorText(ENODEV));
  while (const int error = -xsk_socket__create(&xsk.socket, name, queue, xsk.umem, &xsk.rx,
                                               queue == 0 ? &xsk.tx : nullptr, &config)) {
    // Only zero-copy has a mode to step down to that needs less memory.
    if (error == ENOMEM && !mode_.zero_copy) return SystemError("making AF_XDP rings", error);
    if (error != EBUSY) return absl::UnimplementedError(ErrorText(error));
    if (Now() > deadline) {
      return absl::AlreadyExistsError(
          absl::StrCat("another program has an AF_XDP socket on its queue ", queue, "; stop that"));
    }
    usleep(kBusyPauseMicroseconds);
  }
  rx_ = Ring<xdp_desc>(xsk.rx);
  tx_ = Ring<xdp_desc>(xsk.tx);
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
