#include "shm/attach.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace nicd::shm {
namespace {

struct alignas(cmsghdr) FdBuffer {
  char bytes[CMSG_SPACE(kMaxMessageFds * sizeof(int))];
};

}  // namespace

bool IsLabel(const char* label) {
  const size_t length = strnlen(label, kMaxNameBytes + 1);
  if (length == 0 || length > kMaxNameBytes || label[0] == ' ' || label[length - 1] == ' ')
    return false;
  return std::all_of(label, label + length, [](char c) { return c >= ' ' && c <= '~'; });
}

const char* RunDir() {
  const char* dir = secure_getenv("NICD_RUN_DIR");
  return dir != nullptr && *dir != '\0' ? dir : kDefaultRunDir;
}

bool SocketAddress(const char* run_dir, const char* socket, sockaddr_un* address) {
  *address = {.sun_family = AF_UNIX};
  const int length =
      snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", run_dir, socket);
  return length > 0 && static_cast<size_t>(length) < sizeof address->sun_path;
}

bool SendMessage(int socket, const void* message, size_t bytes, std::span<const int> fds) {
  if (fds.size() > kMaxMessageFds) {
    errno = EINVAL;
    return false;
  }
  iovec data = {const_cast<void*>(message), bytes};
  msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
  FdBuffer control = {};
  if (!fds.empty()) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t ReceiveMessage(int socket, void* message, size_t bytes, std::span<Fd> fds) {
  std::memset(message, 0, bytes);
  iovec data = {message, bytes};
  msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
  FdBuffer control = {};
  if (!fds.empty()) {  // Without a buffer the kernel discards whatever descriptors were sent.
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
  }
  const ssize_t size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0 || fds.empty()) return size;

  size_t taken = 0;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); ++i) {
      int raw = -1;
      std::memcpy(&raw, CMSG_DATA(part) + i * sizeof(int), sizeof raw);
      Fd fd(raw);
      if (taken < fds.size()) fds[taken++] = std::move(fd);
    }
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    return -1;
  }
  return size;
}

}  // namespace nicd::shm
