// For tests of what nicd serves on loopback.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>
#include <string>

#include "shm/fd.h"
#include "tests/support/files.h"

namespace nicd::test {

inline std::string FreeAddress() {
  const shm::Fd probe(Checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  Checked(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  Checked(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

inline bool HasTcpSocket(pid_t pid) {
  const std::string proc = "/proc/" + std::to_string(pid);
  const std::string table = ReadFile(proc + "/net/tcp") + ReadFile(proc + "/net/tcp6");
  for (const auto& entry : std::filesystem::directory_iterator(proc + "/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    if (!target.starts_with("socket:[")) continue;
    const std::string inode = std::to_string(std::stoull(target.substr(target.find('[') + 1)));
    if (table.find(" " + inode + " ") != std::string::npos) return true;
  }
  return false;
}

}  // namespace nicd::test
