// The control thread's hold on one sender: its memory, its task and its queue in the driver.
#pragma once

#include <functional>
#include <memory>

#include "daemon/control/access.h"
#include "daemon/dataplane/client_memory.h"
#include "daemon/dataplane/send/sender.h"
#include "daemon/drivers/driver.h"
#include "proto/nicd.pb.h"
#include "shm/attach.h"

namespace nicd {

class Sending {
 public:
  // The request's sizes are checked here. `evict` must destroy this object.
  static absl::StatusOr<std::unique_ptr<Sending>> Create(Driver& driver,
                                                         const shm::Request& request,
                                                         const Peer& peer,
                                                         std::function<void()> evict);
  ~Sending();

  // False, with errno, on failure.
  [[nodiscard]] bool Offer(int socket) const;

  // Once the client has mapped and sealed. `socket` must outlive this object.
  absl::Status Start(int socket);

  // The client has rung the doorbell.
  void Rouse();

  void Evict() const {
    const auto evict = evict_;
    evict();
  }
  v1::SenderStats Stats() const;

 private:
  Sending(Driver& driver, const Peer& peer) : driver_(driver), peer_(peer) {}

  Driver& driver_;
  const Peer& peer_;
  std::function<void()> evict_;
  SendPlan plan_;
  shm::SendOffer offer_;
  shm::Fd submit_fd_;
  WritableRegion completion_;
  shm::Mapping submit_;
  // Nothing here writes to them, but Linux before 6.2 pins a shared mapping for a card only if it
  // is writable, and none can be made once the client has sealed.
  WritableRegion buffers_;
  std::unique_ptr<Sender> sender_;  // Set while it is on the poller.
  std::unique_ptr<Transmitter> transmitter_;
};

}  // namespace nicd
