// The send queue of a raw packet QP, or of a reliable connection.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/nicsim/card/connection.h"
#include "tools/nicsim/card/doorbell_register.h"
#include "tools/nicsim/card/work_queue.h"

namespace nicsim {

class SendQueue {
 public:
  SendQueue(Hardware& hardware, const WorkRing& ring, DoorbellRegister& doorbell,
            Connection* connection);
  SendQueue(const SendQueue&) = delete;
  ~SendQueue();

  QueueState state() const { return state_; }
  void SetState(QueueState state);

  // Executes, or flushes, the WQEs that the doorbell record announces.
  void Run(uint64_t tick, std::vector<Frame>& sent);

 private:
  void WatchRegister();
  void AuditRegister();
  FrameView Fetch(uint16_t posted);
  Syndrome Execute(FrameView wqe, std::vector<Frame>& sent);
  Syndrome Send(FrameView wqe, std::vector<Frame>& sent);
  Syndrome SendMany(FrameView wqe, std::vector<Frame>& sent);
  Syndrome Gather(FrameView& segments, Frame& frame);
  Syndrome Emit(FrameView wqe, Frame frame, std::vector<Frame>& sent);
  Syndrome Reject(Syndrome syndrome, const char* why);
  void Complete(uint8_t opcode, Syndrome syndrome, uint64_t tick);

  Hardware& hardware_;
  const WorkRing ring_;
  Connection* const connection_;  // Null for raw packets.
  DoorbellRegister& register_;
  const DoorbellRegister::Values inherited_;  // What earlier queues left in it.
  // A queue that was there first can, after a reset, write the inherited value over ours.
  const bool may_be_restored_;
  uint64_t last_wqe_ = 0;  // The first 8 bytes of the last WQE since a reset.
  QueueState state_ = QueueState::kReset;
  uint16_t block_ = 0;  // The next to execute, counted like the doorbell record.
  uint8_t wqe_[1024];   // The WQE being executed, made contiguous.
};

}  // namespace nicsim
