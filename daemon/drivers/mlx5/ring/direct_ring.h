// Receiving with direct verbs: our own WQEs and our own reading of CQEs, compressed or not.
#pragma once

#include <infiniband/mlx5dv.h>

#include "daemon/drivers/mlx5/ring/completion_ring.h"
#include "daemon/drivers/mlx5/ring/rx_ring.h"
#include "daemon/drivers/mlx5/ring/vector_decode.h"

namespace nicd::mlx5 {

class DirectRing final : public RxRing {
 public:
  enum class Decoder { kScalar, kFastest };

  DirectRing(const Setup& setup, const mlx5dv_cq& cq, const mlx5dv_rwq& wq, bool compressed,
             Decoder decoder = Decoder::kFastest);

  bool Poll() override;
  Nanos Arm() override;

 private:
  // A burst in the making.
  struct Output {
    shm::Descriptor* next;  // What a completion says is written here, before it is checked.
    uint32_t packets = 0;
    uint64_t bytes = 0;
  };
  enum class Outcome { kGoOn, kBadPacket, kStopped, kBroken };

  // The compressed block being read, which can outlast a poll. Its title and current array are
  // copied here, so their slots can go back to the card.
  struct Compressed {
    uint32_t unread = 0;  // Entries not yet decoded, in `array` or beyond.
    uint32_t next = 0;    // In `array`; kMinisPerSlot when the next array is due.
    uint32_t ahead = 0;   // Of the next array, from the CQ's index.
    shm::Descriptor shared = {};
    MiniArray array = {};
  };

  void Post(uint32_t slot, BlockId block) override;
  void DiscardCompletions() override;

  template <RxMode kMode>
  void Receive();
  template <RxMode kMode>
  Outcome TakeCqe(Cqe& cqe, Output& out);
  template <RxMode kMode>
  Outcome TakeMini(Output& out);
  template <RxMode kMode>
  Outcome TakeStrides(uint32_t byte_count, uint16_t stride_index, Output& out);
  bool TakeEights(Output& out, uint32_t room);
  void Split(uint32_t length, Output& out) const;
  Outcome TakeError(const Cqe& cqe);
  Outcome OpenCompressed(const Cqe& title, const shm::Descriptor& shared);
  void LoadArray();
  uint32_t StridesLeftInWqe() const;

  CompletionRing cq_;
  Compressed compressed_;
  const bool may_compress_;
  const bool vector_;
  const uint16_t time_flag_;
  uint8_t* const wqes_;
  const uint32_t wqe_bytes_;
  volatile uint32_t* const wq_record_;
  uint16_t posted_wqes_ = 0;
};

}  // namespace nicd::mlx5
