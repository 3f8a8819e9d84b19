// The control thread's hold on one sender: its memory, its task and its queue in the driver.
#pragma once

#include <functional>
#include <memory>

#include "daemon/control/live/interface.h"
#include "shm/attach.h"

namespace nicd {

// Each slow step runs on a worker, and then calls its `done` here, unless this object has gone.
class SenderHandle {
 public:
  using Done = std::function<void(absl::Status)>;

  struct Setup {
    uint64_t id;
    Interface& interface;
    MemoryWorkers workers;
    int socket;
    // The worker lets go of this once the card has stopped reading the buffers.
    std::shared_ptr<const void> socket_owner;
  };

  SenderHandle(Setup setup, SenderRecord record);
  ~SenderHandle();

  // Checks the request's sizes, and makes the memory.
  void Prepare(const shm::Request& request, Done done);

  // False, with errno, on failure.
  [[nodiscard]] bool Offer() const;

  // Once the client has mapped and sealed.
  void Start(Done done);

  // The client has rung the doorbell.
  void Wake() const;

 private:
  struct Parts;

  absl::Status MakeMemory(const shm::Request& request);
  void Connect(Done done);

  Setup setup_;
  SenderRecord record_;
  shm::SendOffer offer_;
  std::shared_ptr<Parts> parts_;
  EventLoop::Handle step_;
};

}  // namespace nicd
