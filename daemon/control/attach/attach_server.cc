#include "daemon/control/attach/attach_server.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

constexpr Nanos kPause = 100 * kMillisecond;

}  // namespace

absl::StatusOr<std::unique_ptr<AttachServer>> AttachServer::Create(const std::string& run_dir,
                                                                   const Table& table,
                                                                   MemoryWorkers workers) {
  sockaddr_un address = {};
  if (!shm::SocketAddress(run_dir.c_str(), shm::kAttachSocket, &address)) {
    return Invalid("the run directory's path is too long for a socket; choose a shorter one");
  }
  std::unique_ptr<AttachServer> server(new AttachServer(table, workers));
  server->path_ = address.sun_path;
  unlink(address.sun_path);
  server->listener_.Reset(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int listener = server->listener_.get();
  if (listener < 0 ||
      bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(address.sun_path, 0666) != 0 || listen(listener, SOMAXCONN) != 0) {
    const int error = errno;
    return SystemError(absl::StrCat("listening on ", Quoted(server->path_)), error);
  }
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  server->user_limit_ = std::min<rlim_t>(kMaxConnectionsPerUser, descriptors.rlim_cur / 4);
  NICD_RETURN_IF_ERROR(server->Listen());
  return server;
}

AttachServer::~AttachServer() { unlink(path_.c_str()); }

absl::Status AttachServer::Listen() {
  NICD_ASSIGN_OR_RETURN(watch_, loop_.Watch(listener_.get(), [this] { Accept(); }));
  return absl::OkStatus();
}

// With no descriptor to spare the listener stays readable, and would keep the loop spinning.
void AttachServer::Pause() {
  watch_ = {};
  pause_ = loop_.After(kPause, [this] {
    if (!Listen().ok()) Pause();
  });
}

void AttachServer::Accept() {
  ClientSocket socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket.get() < 0) {
    if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) return;
    log::Warn(SystemError("accepting a client").message());
    Pause();
    return;
  }
  absl::StatusOr<Peer> peer = Peer::Of(socket.get());
  if (!peer.ok()) {
    socket.Refuse(shm::Refusal::kResources, Message(peer.status()));
    return;
  }
  if (sessions_.size() >= 2 * size_t{user_limit_}) {  // Leaves descriptors for administrators.
    socket.Refuse(shm::Refusal::kLimit,
                  absl::StrCat("nicd has its limit of ", 2 * user_limit_,
                               " clients; stop some, or raise its ulimit -n"));
    return;
  }
  uint32_t& connections = connections_by_user_[peer->uid];
  if (connections >= user_limit_) {
    socket.Refuse(shm::Refusal::kLimit,
                  absl::StrCat(peer->User(), " has its limit of ", user_limit_,
                               " connections to nicd; close some"));
    return;
  }
  ++connections;
  const uint64_t id = next_id_++;
  auto session = std::make_unique<Session>(id, std::move(socket), *std::move(peer), table_,
                                           workers_, [this, id] { Forget(id); });
  if (!sessions_.emplace(id, std::move(session)).first->second->Start().ok()) Forget(id);
}

void AttachServer::Forget(uint64_t id) {
  const uid_t uid = sessions_.extract(id).mapped()->peer().uid;
  if (--connections_by_user_[uid] == 0) connections_by_user_.erase(uid);
}

}  // namespace nicd
