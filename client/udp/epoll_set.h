// The UDP sockets in one of the program's epoll sets. The kernel's set has them too, for its own
// datagrams and for every event but input.
#pragma once

#include <sys/epoll.h>

#include <mutex>

#include "client/udp/socket.h"

namespace nicd::udp {

class EpollSet {
 public:
  // Takes out the events that Kick has caused, and returns how many are left.
  static int WithoutKicks(std::span<epoll_event> events);
  // Makes a thread that waits on `epoll` come back and look again. Under the exclusive lock.
  static void Kick(int epoll);

  // After the kernel has accepted it. Returns whether a thread may be waiting without that socket.
  bool Control(int operation, int fd, const std::shared_ptr<Socket>& socket,
               const epoll_event* event);
  bool Has(const Socket& socket);

  // Adds the taken sockets whose input counts at present.
  void AddWatched(std::vector<std::shared_ptr<Socket>>& sockets);
  bool IsReady();
  // Adds to the first `count` events, which are the kernel's, and returns the new count.
  int Report(int epoll, std::span<epoll_event> events, int count);

  std::atomic<uint32_t> sleepers = 0;

 private:
  struct Watch {
    bool IsActive() const {
      return enabled && (event.events & kInput) != 0 && socket->descriptors != 0 &&
             socket->is_taken();
    }
    bool IsReady() const;

    int fd;
    std::shared_ptr<Socket> socket;
    epoll_event event;
    bool enabled = true;
    uint64_t seen = UINT64_MAX;  // The socket's arrivals at the last report.
  };
  static constexpr uint32_t kInput = EPOLLIN | EPOLLRDNORM;

  std::mutex mutex_;
  std::vector<Watch> watches_;
  size_t turn_ = 0;
};

}  // namespace nicd::udp
