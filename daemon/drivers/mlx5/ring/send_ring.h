// Sending with direct verbs: our own WQEs, one doorbell and one completion for each batch.
#pragma once

#include <infiniband/mlx5dv.h>

#include <atomic>
#include <vector>

#include "daemon/dataplane/send/sender.h"
#include "daemon/drivers/mlx5/ring/completion_ring.h"

namespace nicd::mlx5 {

class SendRing final : public SendPort {
 public:
  struct Setup {
    std::span<const uint8_t> buffers;
    uint32_t lkey;
    uint32_t qp_number;
    // Enhanced multi-packet WQEs. Cards without them need each frame's Ethernet header in the WQE.
    bool multi_packet;
    int alarm_fd;  // An eventfd, written when the queue fails.
  };

  // The CQ has a slot for each block of the send queue, as a flush completes every WQE.
  SendRing(const Setup& setup, const mlx5dv_qp& qp, const mlx5dv_cq& cq);

  uint32_t Post(std::span<const shm::SendDescriptor> descriptors) override;
  uint32_t Reap() override;

  // While no poller can reach it, and its QP is in RESET: starts again from block 0.
  void Clear();

  bool failed() const { return failed_.load(std::memory_order_relaxed); }

 private:
  // A WQE is a run of these, starts on a block of four, and may wrap.
  struct alignas(16) Segment {
    std::array<uint8_t, 16> bytes;
  };
  struct Batch {
    uint32_t last_wqe;  // Its first block.
    uint32_t end;       // The block after it.
    uint32_t descriptors;
  };
  using Descriptors = std::span<const shm::SendDescriptor>;

  template <typename T>
  void Put(uint32_t segment, const T& value);
  void PutData(uint32_t segment, uint64_t offset, uint32_t length);
  void Finish(uint8_t opcode, uint32_t segments);
  uint32_t free_segments() const { return (blocks_ - (head_ - tail_)) * 4; }
  uint32_t WriteMultiPacket(Descriptors rest);
  uint32_t WriteOnePacket(Descriptors rest);
  void RingDoorbell(uint32_t descriptors);

  Segment* const segments_;
  const uint32_t blocks_;
  uint32_t head_ = 0;  // In blocks. The card owns [tail_, head_).
  uint32_t tail_ = 0;
  uint32_t last_wqe_ = 0;
  const Setup setup_;
  volatile uint32_t* const record_;
  volatile uint64_t* const register_;
  CompletionRing cq_;
  std::vector<Batch> batches_;  // A circular queue.
  uint32_t batches_posted_ = 0;
  uint32_t batches_done_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace nicd::mlx5
