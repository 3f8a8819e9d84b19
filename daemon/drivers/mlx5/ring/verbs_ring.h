// Receiving through the verbs library's own posting and polling, for any device with raw packet
// QPs.
#pragma once

#include <vector>

#include "daemon/drivers/mlx5/ring/rx_ring.h"

namespace nicd::mlx5 {

class VerbsRing final : public RxRing {
 public:
  struct Objects {
    ibv_cq* cq;
    ibv_cq_ex* extended;  // The same CQ, if it reports tags and times; else null.
    ibv_wq* wq;           // One of these two.
    ibv_qp* qp;
    bool tagged;  // Otherwise a CQE has its queue's number where the tag would be.
  };

  VerbsRing(const Setup& setup, const Objects& objects);

  bool Poll() override;
  Nanos Arm() override;

 private:
  friend RxRing;

  struct Completion {
    ibv_wc_status status;
    uint32_t length;
    uint32_t flags;
    uint32_t tag;
    uint64_t nanoseconds;
  };
  static constexpr uint32_t kMaxCompletions = 64;

  void Post(uint32_t slot, BlockId block) override;
  void DiscardCompletions() override;
  uint32_t PollExtended(Completion* completions, uint32_t most);
  uint32_t PollPlain(Completion* completions, uint32_t most);

  const Objects objects_;
  std::vector<ibv_recv_wr> requests_;  // One block's, linked.
  std::vector<ibv_sge> segments_;
};

}  // namespace nicd::mlx5
