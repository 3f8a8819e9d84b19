// Moves frames from one socket's receive ring through the stage, and gives their chunks back.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "daemon/drivers/software/sorter.h"
#include "daemon/drivers/xdp/socket.h"

namespace nicd::xdp {

class ReceiveTask final : public Task {
 public:
  // `alarm_fd` is an eventfd. It is written when a zero-copy device may have run out of chunks,
  // since only the device's own counters show what it then drops.
  ReceiveTask(Socket socket, software::Sorter& sorter, int alarm_fd);

  Poller& poller() const { return sorter_.poller(); }
  Socket& socket() { return socket_; }

  bool Poll() override;
  int wake_fd() const override { return socket_.fd(); }
  Nanos Arm() override { return kNever; }  // The socket is readable while its ring has frames.

  // From any thread: the position after the frames that are in the ring now.
  uint32_t Mark() { return socket_.rx().produced(); }
  bool HasUnreportedDrops() const { return socket_.Drops().frames != reported_drops_; }

  // Asks the kernel what it has dropped, and puts a gap for any more at this position.
  void NoteDrops(uint32_t position);
  // Offers the frames before `mark`. False if some must wait for room to be handed off.
  bool DrainTo(uint32_t mark);

 private:
  struct Gap {
    uint32_t position;
    uint64_t frames;
  };

  bool HasReached(uint32_t position) const {
    return static_cast<int32_t>(position - position_) <= 0;
  }
  bool IsAtGap() const {
    return gap_count_ != 0 && HasReached(gaps_[0].position) && gathered_ == 0;
  }
  bool ReportGap();
  void Gather(const xdp_desc& piece, uint64_t nanoseconds);

  Socket socket_;
  software::Sorter& sorter_;
  const int alarm_fd_;
  uint32_t position_ = 0;    // In the receive ring. The fill ring is one lap ahead.
  uint32_t last_start_ = 0;  // The position when the last poll began.

  // Those that lie ahead in the ring, in order. A poll can add one.
  uint32_t gap_count_ = 0;
  std::array<Gap, 64> gaps_ = {};
  uint64_t noted_drops_ = 0;
  uint64_t noted_failed_refills_ = 0;
  std::atomic<uint64_t> reported_drops_ = 0;

  // A frame that spans chunks is put together here.
  std::vector<uint8_t> whole_;
  uint32_t gathered_ = 0;
};

}  // namespace nicd::xdp
