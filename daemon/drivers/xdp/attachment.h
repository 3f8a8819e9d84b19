// The program on a device and a polled socket on each of its queues, in the best mode that works.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/drivers/software/stage.h"
#include "daemon/drivers/xdp/filter.h"
#include "daemon/drivers/xdp/link.h"
#include "daemon/drivers/xdp/receive_task.h"

namespace nicd::xdp {

class Attachment {
 public:
  // `rx_mode` is auto, zero-copy, native or generic. ReceiveTask explains `alarm_fd`.
  static absl::StatusOr<std::unique_ptr<Attachment>> Create(const Link& link,
                                                            const std::string& rx_mode,
                                                            const Filter& filter,
                                                            software::Stage& stage, int alarm_fd);
  ~Attachment();

  const std::string& mode() const { return mode_; }
  const std::string& reason() const { return reason_; }

  // Whether this still takes every frame from the device as it is now.
  bool Covers(const Link& link) const;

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
  explicit Attachment(software::Stage& stage) : stage_(stage) {}
  absl::Status AttachProgram(const std::string& rx_mode, const Filter& filter);
  absl::StatusOr<std::vector<Socket>> OpenSockets(const Link& link, bool zero_copy, bool fragments);

  software::Stage& stage_;
  uint32_t ifindex_ = 0;
  bool scatter_ = false;
  std::string mode_;
  std::string reason_;
  shm::Fd program_link_;
  std::vector<std::unique_ptr<ReceiveTask>> tasks_;  // By queue.
};

}  // namespace nicd::xdp
