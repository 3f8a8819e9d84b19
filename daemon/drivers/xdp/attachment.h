// The program on a device and a polled socket on each of its queues, in the best mode that works.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/link.h"
#include "daemon/drivers/software/stage.h"
#include "daemon/drivers/xdp/filter.h"
#include "daemon/drivers/xdp/receive_task.h"

namespace nicd::xdp {

class Attachment {
 public:
  struct Setup {
    const Filter& filter;
    software::Stage& stage;
    int alarm_fd;  // ReceiveTask explains it.
    std::optional<uint32_t> numa_node;
  };

  // What would make Create fail, as far as that can be told by asking. It costs next to nothing.
  static absl::Status Check(const std::string& netdev);

  // `rx_mode` is auto, zero-copy, native or generic. Attaching a program resets many devices, so
  // that comes last. AlreadyExists if another program has the device, or one of its queues.
  static absl::StatusOr<std::unique_ptr<Attachment>> Create(const Link& link,
                                                            const std::string& rx_mode,
                                                            const Setup& setup);
  ~Attachment();

  const std::string& mode() const { return mode_; }
  const std::string& reason() const { return reason_; }

  // Whether its sockets are still right for the device as it is now.
  bool Suits(const Link& link) const;

  // For a device that has been given more queues.
  size_t queues() const { return tasks_.size(); }
  absl::Status GrowTo(uint32_t queues);

  Socket& send_socket() { return tasks_.front()->socket(); }

  SocketDrops Drops() const;  // The sums. Failed refills count only in zero-copy.

  // Delivers the frames that the program has already taken, and a gap for those that were dropped.
  void Drain();
  // The same, if the kernel has dropped any that no poller has noticed, such as one that was too
  // long.
  void LookForDrops();
  // As Drain, after taking the program off the device.
  void Stop();

 private:
  Attachment(const Setup& setup, uint32_t ifindex) : setup_(setup), ifindex_(ifindex) {}
  absl::Status Start(const Link& link, const std::string& rx_mode);
  absl::StatusOr<std::vector<Socket>> OpenEveryQueue(const Link& link, bool zero_copy);
  absl::Status Poll(std::vector<Socket> sockets);

  const Setup setup_;
  const uint32_t ifindex_;
  Socket::Mode socket_mode_ = {};
  bool has_had_sockets_ = false;
  std::string mode_;
  std::string reason_;
  shm::Fd program_link_;
  std::vector<std::unique_ptr<ReceiveTask>> tasks_;  // By queue.
};

}  // namespace nicd::xdp
