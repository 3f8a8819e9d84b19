// A CQ read directly. The card owns the slots from `index` on until it fills them.
#pragma once

#include <infiniband/mlx5dv.h>

#include <cstdint>

#include "daemon/drivers/mlx5/ring/barriers.h"
#include "daemon/drivers/mlx5/ring/formats.h"

namespace nicd::mlx5 {

class CompletionRing {
 public:
  explicit CompletionRing(const mlx5dv_cq& cq)
      : slots_(static_cast<Cqe*>(cq.buf)),
        next_(slots_),
        end_(slots_ + cq.cqe_cnt),
        entries_(cq.cqe_cnt),
        record_(cq.dbrec),
        uar_(static_cast<uint8_t*>(cq.cq_uar)),
        number_(cq.cqn) {}

  uint32_t entries() const { return entries_; }
  uint32_t index() const { return index_; }
  void Advance(uint32_t slots) {
    index_ += slots;
    if ((next_ += slots) < end_) [[likely]]
      return;
    next_ -= entries_;
    ordinary_ ^= 1;
  }
  Cqe& Slot() const { return *next_; }
  Cqe& Slot(uint32_t ahead) const { return slots_[(index_ + ahead) & (entries_ - 1)]; }

  uint32_t SlotsToEnd() const { return end_ - next_; }

  // The owner bit that the card writes in this lap, and with it the op_own of a packet's full CQE.
  uint8_t owner() const { return ordinary_ & 1; }
  uint8_t ordinary() const { return ordinary_; }

  // The next CQE, or null if the card has not written it.
  Cqe* Peek() const {
    Cqe& cqe = Slot();
    const uint8_t op_own = *static_cast<volatile uint8_t*>(&cqe.op_own);
    if (((op_own ^ ordinary_) & 1) != 0 || op_own >> 4 == kOpcodeInvalid) return nullptr;
    AfterReadingOwner();
    return &cqe;
  }

  // Gives the slots before `index` back to the card.
  void Publish() {
    BeforeDoorbellRecord();
    record_[0] = htobe32(index_ & kIndexMask);
  }

  // Asks for one event at the next completion. `events` is how many have been read so far. The
  // record and the register are as Linux's mlx5_cq_arm writes them.
  void Arm(uint32_t events) {
    const uint32_t request = (events & 3) << 28 | MLX5_CQ_DB_REQ_NOT | (index_ & kIndexMask);
    record_[1] = htobe32(request);
    AroundRegisterWrite();
    *reinterpret_cast<volatile uint64_t*>(uar_ + kArmRegister) =
        htobe64(uint64_t{request} << 32 | number_);
    AroundRegisterWrite();
  }

 private:
  static constexpr uint32_t kIndexMask = 0xffffff;  // As in Linux's mlx5_cq_set_ci.
  static constexpr size_t kArmRegister = MLX5_CQ_DOORBELL;

  Cqe* slots_;
  Cqe* next_;  // The slot of `index_`.
  Cqe* end_;
  uint8_t ordinary_ = kOpcodeReceived << 4;
  uint32_t entries_;
  uint32_t index_ = 0;
  volatile uint32_t* record_;
  uint8_t* uar_;
  uint32_t number_;
};

}  // namespace nicd::mlx5
