// The program's UDP sockets, and the flows that feed them. docs/guide/programs.md is the manual.
//
//     flow --> Feed --Router--> the buffers of the call in progress, or else a socket's Inbox
//
// Each socket stays a real one: it takes every option, does all sending, and is read beside nicd.
// There is no thread of ours. Whichever of the program's threads receives or polls pumps the feeds.
//
// Locks, in order: the process's, shared to receive and exclusive to change anything; an epoll
// set's or a feed's; an inbox's. None is held while sleeping.
#pragma once

#include <functional>

#include "client/udp/descriptors.h"
#include "client/udp/epoll_set.h"
#include "client/udp/feed.h"

// libc's function, for a caller that must not come back to us and holds no Lock; and for ours.
#define LIBC(name) NICD_HIDDEN(decltype(&::name), name, ::nicd::preload::FindNext)
#define NEXT(name) NICD_HIDDEN(decltype(&Our_##name), name, ::nicd::preload::FindNext)

namespace nicd::udp {

// Also keeps the thread from being cancelled, and its own calls from coming back to us.
class Lock {
 public:
  enum Mode { kShared, kExclusive };

  explicit Lock(Mode mode);
  Lock(const Lock&) = delete;
  ~Lock();

  // In a forked child, whose thread has another id than the one that holds the lock.
  static void Reset();

 private:
  int cancel_state_ = 0;
};

class Process {
 public:
  // It is never destroyed, since other threads may receive while this one exits.
  static Process& Get();

  // A child of vfork shares our memory, and not our descriptors.
  bool IsBorrowed() const { return getpid() != pid_; }

  // --- These take the lock themselves, and return what `call` does, which is the kernel's.

  void Track(int fd);
  int Duplicate(int from, const std::function<int()>& call);
  void Forget(int fd);
  int Bind(int fd, const std::function<int()>& call);
  int Reconfigure(int fd, const std::function<int()>& call);
  int ChangeGroup(int fd, int level, int option, std::span<const char> value,
                  const std::function<int()>& call);
  int ControlEpoll(int epoll, int operation, int fd, epoll_event* event);

  // When nothing is waiting: attaches again to flows that had failed. Returns when to call it next.
  preload::Nanos Mend();

  // --- Under the lock. Each is null unless the descriptor is one.

  const std::shared_ptr<Socket>& SocketOf(int fd) const { return EntryOf(fd).socket; }
  const std::shared_ptr<EpollSet>& EpollOf(int fd) const { return EntryOf(fd).epoll; }

 private:
  struct Entry {
    std::shared_ptr<Socket> socket;
    std::shared_ptr<EpollSet> epoll;
  };

  Process();

  const Entry& EntryOf(int fd) const {
    return static_cast<size_t>(fd) < entries_.size() ? entries_[fd] : none_;
  }
  void Enter(int fd, Entry entry);

  // supply.cc
  void DrainFeeds();
  void RefreshCatalog();
  void Supply(Socket& socket, bool afresh);
  bool Take(Socket& socket);
  std::vector<Socket::Supply> SuppliesFor(const Want& want);
  void SettleFeeds();
  void Explain(const Socket& socket, const Want& want, const Socket::Served& served) const;

  // fork.cc
  static void WatchForks();
  void BeforeFork();
  void AfterForkInParent();
  void AfterForkInChild();

  pid_t pid_ = getpid();
  const bool verbose_;
  std::vector<Entry> entries_;  // By descriptor.
  const Entry none_ = {};
  std::set<Socket*> bound_;
  Catalog catalog_;
  std::map<uint64_t, std::shared_ptr<Feed>> feeds_;  // By the flow's id.
  std::atomic<preload::Nanos> mend_at_ = preload::kNever;

  std::unique_ptr<Lock> fork_lock_;
  shm::Fd parents_end_;
  shm::Fd childs_end_;
};

}  // namespace nicd::udp
