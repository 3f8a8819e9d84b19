// Moves frames from one socket's receive ring through the stage, and gives their chunks back.
#pragma once

#include <vector>

#include "daemon/drivers/software/sorter.h"
#include "daemon/drivers/xdp/socket.h"

namespace nicd::xdp {

class ReceiveTask final : public Task {
 public:
  ReceiveTask(Socket socket, software::Sorter& sorter);

  Poller& poller() const { return sorter_.poller(); }
  Socket& socket() { return socket_; }

  bool Poll() override;
  int wake_fd() const override { return socket_.fd(); }
  Nanos Arm() override { return kNever; }  // The socket is readable while its ring has frames.

  // From any thread: the position after the frames that are in the ring now.
  uint32_t Mark() { return socket_.rx().produced(); }
  // Offers the frames before `mark`. False if some must wait for room to be handed off.
  bool DrainTo(uint32_t mark);

 private:
  void Gather(const xdp_desc& piece, uint64_t nanoseconds);

  Socket socket_;
  software::Sorter& sorter_;
  uint32_t position_ = 0;  // In the receive ring. The fill ring is one lap ahead.

  // A frame that spans chunks is put together here.
  std::vector<uint8_t> whole_;
  uint32_t gathered_ = 0;
};

}  // namespace nicd::xdp
