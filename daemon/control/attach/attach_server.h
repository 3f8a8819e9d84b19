// Listens on attach.sock, which is open to every user.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/control/attach/session.h"

namespace nicd {

class AttachServer {
 public:
  // Also at most a quarter of the daemon's descriptors. All users together get twice that.
  static constexpr uint32_t kMaxConnectionsPerUser = 8192;

  // The caller owns `run_dir`, so a socket found there is stale.
  static absl::StatusOr<std::unique_ptr<AttachServer>> Create(const std::string& run_dir,
                                                              const Table& table,
                                                              MemoryWorkers workers);
  ~AttachServer();

  size_t connections() const { return sessions_.size(); }

 private:
  AttachServer(const Table& table, MemoryWorkers workers) : table_(table), workers_(workers) {}

  absl::Status Listen();
  void Accept();
  void Pause();
  void Forget(uint64_t id);

  const Table& table_;
  const MemoryWorkers workers_;
  EventLoop& loop_ = workers_.control;
  std::string path_;
  shm::Fd listener_;
  uint32_t user_limit_ = kMaxConnectionsPerUser;
  uint64_t next_id_ = 1;
  std::map<uid_t, uint32_t> connections_by_user_;
  std::map<uint64_t, std::unique_ptr<Session>> sessions_;
  EventLoop::Handle watch_;
  EventLoop::Handle pause_;
};

}  // namespace nicd
