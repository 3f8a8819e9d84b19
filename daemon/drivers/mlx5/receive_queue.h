// The card's objects behind one queue of a flow, and the ring that its poller runs on them.
#pragma once

#include <memory>

#include "daemon/drivers/mlx5/card.h"
#include "daemon/drivers/mlx5/ring/rx_ring.h"

namespace nicd::mlx5 {

class ReceiveQueue {
 public:
  // What the queues of a flow have in common.
  struct Setup {
    const Layout& layout;
    const RuleTags& tags;
    uint8_t mini_cqe_format;
    uint32_t wq_flags;
    bool relaxed_ordering;
    int alarm_fd;
  };

  // Returns with buffers posted and the ring on the queue's poller.
  static absl::StatusOr<std::unique_ptr<ReceiveQueue>> Create(const Card& card, const Setup& setup,
                                                              Queue& queue);
  // Delivers what has completed. No rule or table may still point here.
  ~ReceiveQueue();

  // One of these two: a plain QP serves on a device without work queues.
  ibv_wq* wq() const { return wq_.get(); }
  ibv_qp* qp() const { return qp_.get(); }

  bool Owns(const void* object) const {
    return object == cq_.get() || object == wq() || object == qp();
  }

  bool failed() const { return marked_failed_ || ring_->failed(); }
  void MarkFailed() { marked_failed_ = true; }
  bool doubtful() const { return ring_->doubtful(); }
  void ClearDoubtful() { ring_->ClearDoubtful(); }

  // Delivers what has completed, so that a gap reported next comes after it.
  void CatchUp() {
    queue_.poller().Run([this] { ring_->CatchUp(); });
  }

  // Takes the queue through RESET, and tells its readers. The rules stay in place.
  absl::Status Reset();

 private:
  ReceiveQueue(const Card& card, Queue& queue) : card_(card), queue_(queue) {}

  absl::Status CreateCq(const Layout& layout, uint8_t mini_cqe_format);
  absl::Status CreateWq(const Layout& layout, uint32_t flags);
  absl::Status CreateQp(const Layout& layout);
  absl::Status CreateRing(const RxRing::Setup& setup, bool compressed);
  absl::Status Start();
  absl::Status Stop();

  const Card& card_;
  Queue& queue_;
  verbs::Mr mr_;
  verbs::Mr device_mr_;
  verbs::Channel channel_;
  verbs::Cq cq_;
  ibv_cq_ex* extended_cq_ = nullptr;
  verbs::Wq wq_;
  verbs::Qp qp_;
  std::unique_ptr<RxRing> ring_;
  bool polled_ = false;
  bool marked_failed_ = false;
};

}  // namespace nicd::mlx5
