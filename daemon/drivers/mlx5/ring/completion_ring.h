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
        entries_(cq.cqe_cnt),
        record_(cq.dbrec),
        uar_(static_cast<uint8_t*>(cq.cq_uar)),
        number_(cq.cqn) {}

  uint32_t entries() const { return entries_; }
  uint32_t index() const { return index_; }
  void Advance(uint32_t slots) { index_ += slots; }
  Cqe& Slot(uint32_t ahead = 0) const { return slots_[(index_ + ahead) & (entries_ - 1)]; }

  uint32_t SlotsToEnd() const { return entries_ - (index_ & (entries_ - 1)); }

  // The owner bit that the card writes in this lap.
  uint8_t owner() const { return (index_ & entries_) != 0 ? 1 : 0; }

  // The next CQE, or null if the card has not written it.
  Cqe* Peek() const {
    Cqe& cqe = Slot();
    const uint8_t op_own = *static_cast<volatile uint8_t*>(&cqe.op_own);
    if ((op_own & 1) != owner() || op_own >> 4 == kOpcodeInvalid) return nullptr;
    AfterReadingOwner();
    return &cqe;
  }

  // Gives the slots before `index` back to the card.
  void Publish() {
    BeforeDoorbellRecord();
    record_[0] = htobe32(index_ & kIndexMask);
  }

  // Asks for one event at the next completion. `events` is how many have been read so far.
  void Arm(uint32_t events) {
    const uint32_t request = (events & 3) << 28 | (index_ & kIndexMask);
    record_[1] = htobe32(request);
    AroundRegisterWrite();
    *reinterpret_cast<volatile uint64_t*>(uar_ + kArmRegister) =
        htobe64(uint64_t{request} << 32 | number_);
    AroundRegisterWrite();
  }

 private:
  static constexpr uint32_t kIndexMask = 0xffffff;
  static constexpr size_t kArmRegister = 0x20;

  Cqe* slots_;
  uint32_t entries_;
  uint32_t index_ = 0;
  volatile uint32_t* record_;
  uint8_t* uar_;
  uint32_t number_;
};

}  // namespace nicd::mlx5
