#include "tools/nicsim/kernel/interpose.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <atomic>
#include <cstdarg>
#include <string_view>

#include "tools/nicsim/kernel/model.h"

// The C library's headers may define these names inline, so ours have them only as symbols.
#pragma GCC visibility push(default)
extern "C" {
int NicsimOpen(const char* path, int flags, ...) __asm__("open");
int NicsimClose(int fd) __asm__("close");
int NicsimStat(const char* path, struct stat* status) __asm__("stat");
int NicsimFstat(int fd, struct stat* status) __asm__("fstat");
int NicsimOldStat(int version, const char* path, struct stat* status) __asm__("__xstat");
int NicsimOldFstat(int version, int fd, struct stat* status) __asm__("__fxstat");
int NicsimIoctl(int fd, unsigned long request, ...) __asm__("ioctl");
int NicsimSocket(int domain, int type, int protocol) __asm__("socket");
ssize_t NicsimSendto(int fd, const void* bytes, size_t size, int flags, const sockaddr* to,
                     socklen_t to_size) __asm__("sendto");
}
#pragma GCC visibility pop

namespace nicsim {
namespace {

constexpr int kMaxFiles = 1 << 20;
std::atomic<FileKind> file_kinds[kMaxFiles];

FileKind KindOf(int fd) {
  return fd >= 0 && fd < kMaxFiles ? file_kinds[fd].load(std::memory_order_relaxed)
                                   : FileKind::kOther;
}

// The definition that ours hides: a sanitizer's, or the C library's. No static's guard is used,
// since these run before constructors and in signal handlers.
template <auto ours>
auto Next(const char* name) {
  static constinit std::atomic<void*> next;
  if (next.load(std::memory_order_relaxed) == nullptr) {
    next.store(dlsym(RTLD_NEXT, name), std::memory_order_relaxed);
  }
  return reinterpret_cast<decltype(ours)>(next.load(std::memory_order_relaxed));
}

// The port whose device node this is, or -1.
int PortOfNode(std::string_view path) {
  if (path == "/dev/infiniband/uverbs0") return 0;
  return path == "/dev/infiniband/uverbs1" ? 1 : -1;
}

int DescribeNode(int port, struct stat* status) {
  *status = {};
  status->st_mode = S_IFCHR | 0666;
  status->st_rdev = makedev(231, 192 + port);
  return 0;
}

int Result(int error) {
  if (error == 0) return 0;
  errno = error;
  return -1;
}

}  // namespace

bool MarkFile(int fd, FileKind kind) {
  if (fd >= kMaxFiles) return false;
  file_kinds[fd].store(kind, std::memory_order_relaxed);
  return true;
}

extern "C" int NicsimOpen(const char* path, int flags, ...) {
  mode_t mode = 0;
  if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
    va_list arguments;
    va_start(arguments, flags);
    mode = va_arg(arguments, mode_t);
    va_end(arguments);
  }
  if (const int port = path != nullptr ? PortOfNode(path) : -1; port >= 0) {
    if (Model* model = CurrentModel(true)) return model->Open(port);
  }
  return Next<NicsimOpen>("open")(path, flags, mode);
}

extern "C" int NicsimClose(int fd) {
  if (KindOf(fd) != FileKind::kOther) {
    MarkFile(fd, FileKind::kOther);
    if (Model* model = CurrentModel(false)) model->Close(fd);
  }
  return Next<NicsimClose>("close")(fd);
}

extern "C" int NicsimStat(const char* path, struct stat* status) {
  if (const int port = path != nullptr ? PortOfNode(path) : -1; port >= 0) {
    if (Model* model = CurrentModel(true)) {
      return model->Present(port) ? DescribeNode(port, status) : Result(ENOENT);
    }
  }
  return Next<NicsimStat>("stat")(path, status);
}

extern "C" int NicsimFstat(int fd, struct stat* status) {
  const FileKind kind = KindOf(fd);
  if (kind >= FileKind::kDevice0) return DescribeNode(kind == FileKind::kDevice1, status);
  return Next<NicsimFstat>("fstat")(fd, status);
}

// An rdma-core that was built for glibc before 2.33 calls these in place of stat and fstat. On
// 64-bit processors, every version of the structure is the same.
extern "C" int NicsimOldStat(int /*version*/, const char* path, struct stat* status) {
  return NicsimStat(path, status);
}

extern "C" int NicsimOldFstat(int /*version*/, int fd, struct stat* status) {
  return NicsimFstat(fd, status);
}

extern "C" int NicsimIoctl(int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (KindOf(fd) >= FileKind::kDevice0 && static_cast<uint32_t>(request) == RDMA_VERBS_IOCTL) {
    Model* model = CurrentModel(false);
    if (model == nullptr) return Result(EIO);
    return Result(model->Execute(fd, Call(*static_cast<ib_uverbs_ioctl_hdr*>(argument))));
  }
  if (request == SIOCETHTOOL || request == SIOCGIFHWADDR || request == SIOCGIFMTU) {
    Model* model = CurrentModel(false);
    if (model != nullptr && model->AnswerNetdev(request, *static_cast<ifreq*>(argument))) return 0;
  }
  return Next<NicsimIoctl>("ioctl")(fd, request, argument);
}

extern "C" ssize_t NicsimSendto(int fd, const void* bytes, size_t size, int flags,
                                const sockaddr* to, socklen_t to_size) {
  if (KindOf(fd) != FileKind::kNetlink) {
    return Next<NicsimSendto>("sendto")(fd, bytes, size, flags, to, to_size);
  }
  Model* model = CurrentModel(false);
  if (model == nullptr) return Result(EIO);
  model->AnswerNetlink(fd, {static_cast<const uint8_t*>(bytes), size});
  return static_cast<ssize_t>(size);
}

extern "C" int NicsimSocket(int domain, int type, int protocol) {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA) {
    if (Model* model = CurrentModel(true)) return model->OpenNetlink();
  }
  return Next<NicsimSocket>("socket")(domain, type, protocol);
}

}  // namespace nicsim
