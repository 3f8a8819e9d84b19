// A cyclic receive queue, striding or with one packet per WQE.
#pragma once

#include <cstdint>

#include "tools/nicsim/card/packet.h"
#include "tools/nicsim/card/rss.h"
#include "tools/nicsim/card/work_queue.h"

namespace nicsim {

class ReceiveQueue {
 public:
  struct Format {
    uint32_t wqe_size;
    uint32_t strides = 0;  // Per WQE; 0 when the queue is not striding.
    uint32_t log_stride_size = 0;
    bool two_byte_shift = false;
    bool strip_vlan = false;
    bool keep_fcs = false;
    bool end_padding = false;
    bool delay_drop = false;  // Only counted: the model has no timing.
    bool cqe_v1 = true;       // Version 0 has the queue's number where version 1 has the flow tag.
  };

  struct Arrival {
    const Packet& packet;
    Verdict verdict;
    RssHash hash;
    uint32_t tag;
    uint64_t tick;
  };

  ReceiveQueue(Hardware& hardware, const WorkRing& ring, const Format& format);
  ReceiveQueue(const ReceiveQueue&) = delete;
  ~ReceiveQueue() { hardware_.flushing.erase(this); }

  // Why firmware would refuse a queue of this format, or null.
  static const char* Flaw(const Profile& profile, const Format& format, uint32_t wqes);

  QueueState state() const { return state_; }
  void SetState(QueueState state);
  void StripVlan(bool strip) { format_.strip_vlan = strip; }
  void KeepFcs(bool keep) { format_.keep_fcs = keep; }
  // Where to count the packets that find no buffer, beside the port's own count.
  void CountDropsIn(uint32_t* counter) { drops_ = counter; }

  // Writes the filler that the packet needs, if any. Returns false only if the queue is running
  // and has no buffer for it.
  bool MakeRoom(const Packet& packet);

  void Deliver(const Arrival& arrival);

  // In the error state, completes every posted WQE as flushed.
  void Flush();

 private:
  bool running() const { return state_ == QueueState::kReady && !ring_.cq->failed(); }
  bool striding() const { return format_.strides != 0; }
  bool Strips(const Packet& packet) const;
  uint32_t Length(const Packet& packet) const;
  uint32_t StridesFor(uint32_t length) const;
  bool HasWqe();
  const uint8_t* Wqe() const;

  Syndrome TakeFault();
  Syndrome CheckCapacity() const;
  FrameView Rewrite(const Packet& packet);
  Syndrome Scatter(FrameView bytes) const;

  Cqe Consume(Cqe::Opcode opcode, uint32_t length, uint32_t strides);
  void WriteError(Syndrome syndrome, uint32_t strides);

  Hardware& hardware_;
  const WorkRing ring_;
  Format format_;
  QueueState state_ = QueueState::kReset;
  uint16_t wqe_ = 0;     // The WQE being filled, counted like the doorbell record.
  uint32_t stride_ = 0;  // Its first free stride.
  uint32_t* drops_ = nullptr;
  Frame rewritten_;
};

}  // namespace nicsim
