// A send queue. It sends Ethernet frames, unless it is given another transport.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/nicsim/card/doorbell_register.h"
#include "tools/nicsim/card/work_queue.h"

namespace nicsim {

class SendQueue {
 public:
  // With a `doorbell` the queue watches its record. Without, it waits for Ring.
  SendQueue(Hardware& hardware, const WorkRing& ring, DoorbellRegister* doorbell,
            Transport* transport);
  SendQueue(const SendQueue&) = delete;
  ~SendQueue();

  QueueState state() const { return state_; }
  void SetState(QueueState state);

  // The driver has written the register.
  void Ring() { rung_ = LoadRecord(*ring_.record); }
  bool NeedsRunning() const { return audit_ || (block_ != rung_ && !stopped()); }

  // Executes, or flushes, the WQEs that the driver has announced.
  void Run(uint64_t tick, std::vector<Frame>& sent);

  // In a bond, a queue of one function may send through the other port.
  bool crosses_over = false;

 private:
  bool stopped() const { return state_ == QueueState::kReset || ring_.cq->failed(); }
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
  Transport* const transport_;  // Null for raw packets.
  std::optional<DoorbellAudit> audit_;
  QueueState state_ = QueueState::kReset;
  uint16_t rung_ = 0;
  uint16_t block_ = 0;  // The next to execute, counted like the doorbell record.
  uint8_t wqe_[1024];   // The WQE being executed, made contiguous.
};

}  // namespace nicsim
