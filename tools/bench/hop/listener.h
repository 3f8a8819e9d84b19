// The daemon's part of attaching, for one client that is trusted.
#pragma once

#include <sys/socket.h>

#include <functional>

#include "shm/attach.h"
#include "tools/bench/common/machine.h"

namespace nicd::bench {

class Listener {
 public:
  explicit Listener(const std::string& run_dir) : listener_(socket(AF_UNIX, SOCK_SEQPACKET, 0)) {
    sockaddr_un address = {};
    Require(shm::SocketAddress(run_dir.c_str(), shm::kAttachSocket, &address) &&
                bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                listen(listener_.get(), 1) == 0,
            "cannot listen");
  }

  // Both functions get the client's socket. `start` is called once it has mapped what it was
  // offered.
  void Admit(const std::function<bool(int)>& offer, const std::function<void(int)>& start) {
    client_.Reset(accept(listener_.get(), nullptr, nullptr));
    const int client = client_.get();
    shm::Request ignored;
    const shm::AttachReply reply = {
        .flow_id = 1, .version = shm::kNewestVersion, .lanes = 1, .flow_queues = 1};
    Require(recv(client, &ignored, sizeof ignored, 0) > 0 &&
                shm::SendMessage(client, &reply, sizeof reply) && offer(client) &&
                recv(client, &ignored, sizeof ignored, 0) > 0,
            "attaching failed");
    start(client);
    Require(shm::SendMessage(client, &reply, sizeof reply), "attaching failed");
  }

 private:
  shm::Fd listener_;
  shm::Fd client_;
};

}  // namespace nicd::bench
