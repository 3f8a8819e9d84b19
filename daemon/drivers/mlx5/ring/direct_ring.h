// Receiving with direct verbs: our own WQEs and our own reading of CQEs, compressed or not.
#pragma once

#include <infiniband/mlx5dv.h>

#include "daemon/drivers/mlx5/ring/completion_ring.h"
#include "daemon/drivers/mlx5/ring/rx_ring.h"
#include "daemon/drivers/mlx5/ring/vector_decode.h"

namespace nicd::mlx5 {

class DirectRing final : public RxRing {
 public:
  // The general one defines what happens, and tests hold the shortcuts equal to it.
  enum class Decoder { kGeneral, kFastest };

  DirectRing(const Setup& setup, const mlx5dv_cq& cq, const mlx5dv_rwq& wq, bool compressed,
             Decoder decoder = Decoder::kFastest);

  bool Poll() override;
  Nanos Arm() override;

 private:
  friend RxRing;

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
  void WriteScatterLists(uint8_t* wqe, BlockId block) const;
  void DiscardCompletions() override;

  bool ReceiveOrdinary();
  bool TakeOrdinary();
  bool HasEight() const;
  void TakeEights(const shm::Descriptor* end);
  void TakeFiller(uint32_t strides_left);
  void AfterBurst();

  bool ReceiveAny();
  template <RxMode kMode>
  void Receive();
  template <RxMode kMode>
  Outcome TakeCqe(Cqe& cqe);
  template <RxMode kMode>
  Outcome TakeMini();
  template <RxMode kMode>
  Outcome TakeStrides(uint32_t byte_count, uint16_t stride_index);
  bool TakeArrays(const shm::Descriptor* end);
  shm::Descriptor* Split(shm::Descriptor* out, uint32_t length) const;
  Outcome TakeError(const Cqe& cqe);
  Outcome OpenCompressed(const Cqe& title, const shm::Descriptor& shared);
  void LoadArray();
  uint32_t StridesLeftInWqe() const;

  CompletionRing cq_;
  uint32_t further_links_ = 0;  // Descriptors of the burst in the making that begin no packet.
  const bool may_compress_;
  const bool shortcut_;  // Whether ordinary packets may pass Receive by.
  const bool vector_;
  const uint16_t time_flag_;
  const uint32_t salt_;
  uint8_t* const wqes_;
  const uint32_t wqe_bytes_;
  volatile uint32_t* const wq_record_;
  uint16_t posted_wqes_ = 0;
  Compressed compressed_;
  VectorDecoder decoder_;
};

}  // namespace nicd::mlx5
