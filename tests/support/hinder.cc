// Preloaded into a daemon, this makes the world slow or short of things. hindrance.h controls it.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

std::string PathOf(const char* name) {
  const char* directory = getenv("HINDER_DIR");
  return std::string(directory != nullptr ? directory : "/nonexistent") + "/" + name;
}

bool IsSet(const char* name) { return access(PathOf(name).c_str(), F_OK) == 0; }

void WaitWhile(const char* name) {
  if (!IsSet(name)) return;
  close(creat(PathOf("held").c_str(), 0600));
  while (IsSet(name)) usleep(1000);
}

template <typename Function>
Function* Next(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// Takes every mapping that there is, and gives a few back. Neighbours differ, or they would merge.
[[gnu::constructor]] void UseUpMappings() {
  const char* text = getenv("HINDER_MAPPINGS_LEFT");
  if (text == nullptr) return;
  std::array<void*, 4096> last = {};
  size_t count = 0;
  for (void* page = nullptr; page != MAP_FAILED;) {
    page = mmap(nullptr, 4096, count % 2 == 0 ? PROT_NONE : PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    if (page != MAP_FAILED) last[count++ % last.size()] = page;
  }
  for (long left = strtol(text, nullptr, 10); left > 0; --left)
    munmap(last[--count % last.size()], 4096);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int fd) {
  WaitWhile("fsync");
  if (struct stat file = {};
      IsSet("broken-directory") && fstat(fd, &file) == 0 && S_ISDIR(file.st_mode)) {
    errno = EIO;
    return -1;
  }
  return Next(fsync, "fsync")(fd);
}

extern "C" int getpwnam_r(const char* name, passwd* entry, char* buffer, size_t bytes,
                          passwd** found) {
  WaitWhile("names");
  return Next(getpwnam_r, "getpwnam_r")(name, entry, buffer, bytes, found);
}

// Only pools ask to be left out of core dumps, just before they are faulted in.
extern "C" int madvise(void* address, size_t bytes, int advice) noexcept {
  if (advice == MADV_DONTDUMP) WaitWhile("pool");
  return Next(madvise, "madvise")(address, bytes, advice);
}

extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  const int result = Next(ioctl, "ioctl")(fd, request, argument);
  if (result == 0 && request == SIOCETHTOOL && IsSet("connectx")) {
    auto* info = reinterpret_cast<ethtool_drvinfo*>(static_cast<ifreq*>(argument)->ifr_data);
    if (info->cmd == ETHTOOL_GDRVINFO) strncpy(info->driver, "mlx5_core", sizeof info->driver);
  }
  return result;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
