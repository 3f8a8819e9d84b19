// One port of the card: frames in through steering to receive queues, and out of send queues.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "tools/nicsim/card/clock.h"
#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/card/memory.h"
#include "tools/nicsim/card/receive_queue.h"
#include "tools/nicsim/card/send_queue.h"
#include "tools/nicsim/card/steering.h"

namespace nicsim {

class Port {
 public:
  Port(const Options& options, const Profile& profile, ViolationLog& violations, Clock& clock);

  // Returns the number of frames taken: all, unless `lossless` and one found no buffer.
  size_t Receive(std::span<const FrameView> frames, bool lossless);

  // Does what the driver has asked for through doorbell records, and returns the frames sent.
  std::vector<Frame> Step();
  bool NeedsStepping() const;

  // Ends the batch on every CQ that was written to.
  void FinishCompletions();

  void Attach(SendQueue& queue) { send_queues_.push_back(&queue); }
  void Detach(SendQueue& queue) { std::erase(send_queues_, &queue); }
  void Detach(ReceiveQueue& queue) { flushing_.erase(&queue); }
  void SetState(ReceiveQueue& queue, QueueState state);

  Hardware& hardware() { return hardware_; }
  MemoryKeys& keys() { return keys_; }
  Steering& steering() { return steering_; }
  Clock& clock() { return clock_; }
  bool link_up() const { return link_up_; }
  void set_link_up(bool up) { link_up_ = up; }

 private:
  struct Copy {
    const Destination* destination;
    ReceiveQueue* queue;
    RssHash hash;
    uint32_t tag;
  };

  void ChooseQueues(const Packet& packet);
  void DeliverCopies(const Packet& packet);

  Hardware hardware_;
  Clock& clock_;
  MemoryKeys keys_;
  Steering steering_;
  bool link_up_ = true;
  std::vector<SendQueue*> send_queues_;
  std::unordered_set<ReceiveQueue*> flushing_;

  // Of the packet in hand.
  std::vector<FlowRule*> matches_;
  std::vector<Copy> copies_;
};

}  // namespace nicsim
