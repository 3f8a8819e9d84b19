#include "tools/nicsim/control/wire.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

namespace nicsim {
namespace {

template <typename Transfer, typename Byte>
void TransferAll(Transfer transfer, Byte* data, size_t size) {
  while (size > 0) {
    const ssize_t moved = transfer(data, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) throw Error("the connection to the model was lost: has its program ended?");
    data += moved;
    size -= moved;
  }
}

sockaddr_un Address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    throw Error("the control socket's path must have 1 to 107 bytes");
  }
  path.copy(address.sun_path, path.size());
  return address;
}

Fd Bind(const std::string& path) {
  const sockaddr_un address = Address(path);
  struct stat status;
  if (lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) && !Connect(path) &&
      errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw Error("cannot listen on " + path + ": " + std::strerror(errno));
  }
  return listener;
}

}  // namespace

void Writer::Append(const void* data, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  bytes_.insert(bytes_.end(), bytes, bytes + size);
}

void Writer::Put(FrameView bytes) {
  Put(static_cast<uint32_t>(bytes.size()));
  Append(bytes.data(), bytes.size());
}

void Writer::Put(const std::string& text) {
  Put(FrameView(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

void Writer::Put(const Rule& r) {
  (*this)(r.priority, r.dont_trap, r.multicast_table, r.tag, r.qp_number, r.packets, r.match);
}

FrameView Reader::Take(size_t size) {
  if (size > bytes_.size()) throw Error("a control message is cut short");
  return std::exchange(bytes_, bytes_.subspan(size)).first(size);
}

void Reader::Get(Frame& frame) {
  const auto bytes = Read<FrameView>();
  frame.assign(bytes.begin(), bytes.end());
}

void Reader::Get(std::string& text) {
  const auto bytes = Read<FrameView>();
  text.assign(bytes.begin(), bytes.end());
}

void Reader::Get(Rule& r) {
  (*this)(r.priority, r.dont_trap, r.multicast_table, r.tag, r.qp_number, r.packets, r.match);
}

SocketPair::SocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
    throw Error(std::string("cannot make a socket pair: ") + std::strerror(errno));
  }
  ours = Fd(ends[0]);
  theirs = Fd(ends[1]);
  fcntl(ours.get(), F_SETFD, FD_CLOEXEC);
}

void SendMessage(int socket, FrameView message) {
  const auto put = [&](const void* data, size_t size) {
    const ssize_t sent = send(socket, data, size, MSG_NOSIGNAL);
    return sent < 0 && errno == ENOTSOCK ? write(socket, data, size) : sent;
  };
  const auto size = static_cast<uint32_t>(message.size());
  TransferAll(put, reinterpret_cast<const uint8_t*>(&size), sizeof(size));
  TransferAll(put, message.data(), message.size());
}

FrameView ReceiveMessage(int socket, size_t limit, Frame& buffer) {
  const auto get = [&](void* data, size_t size) { return read(socket, data, size); };
  uint32_t size = 0;
  TransferAll(get, reinterpret_cast<uint8_t*>(&size), sizeof(size));
  if (size > limit) throw Error("a control message is too long");
  if (size > buffer.size()) buffer.resize(size);
  TransferAll(get, buffer.data(), size);
  return {buffer.data(), size};
}

Fd Connect(const std::string& path) {
  const sockaddr_un address = Address(path);
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int room = kMaxRequest;
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) !=
      0) {
    return Fd();
  }
  return connection;
}

Fd Listen(const std::string& path) {
  Fd listener = Bind(path);
  if (listen(listener.get(), SOMAXCONN) != 0) throw Error("cannot listen on " + path);
  return listener;
}

void CheckCanListen(const std::string& path) {
  Bind(path);
  unlink(path.c_str());
}

}  // namespace nicsim
