// One port of the card: frames in through steering to receive queues, and out of send queues.
#pragma once

#include <span>
#include <vector>

#include "tools/nicsim/card/clock.h"
#include "tools/nicsim/card/hardware.h"
#include "tools/nicsim/card/memory.h"
#include "tools/nicsim/card/receive_queue.h"
#include "tools/nicsim/card/send_queue.h"
#include "tools/nicsim/card/steering.h"

namespace nicsim {

// What a frame may have beyond its netdev's MTU: an Ethernet header with one tag.
inline constexpr size_t kLinkHeaderBytes = 18;

class Port {
 public:
  Port(Hardware hardware, Clock& clock);

  // Returns the number of frames taken: all, unless `lossless` and one found no buffer.
  size_t Receive(std::span<const FrameView> frames, bool lossless);

  // Runs the send queues, and appends their frames to those for this port or for the other.
  void RunSendQueues(std::vector<Frame>& own, std::vector<Frame>& other);

  // Takes out the frames that cannot leave, and shows the rest to sniffers.
  void Transmit(std::vector<Frame>& frames);

  // Flushes failed queues, and answers CQs that were armed late.
  void Tidy();
  bool NeedsStepping() const;

  // Ends the batch on every CQ that was written to.
  void FinishCompletions();

  Hardware& hardware() { return hardware_; }
  MemoryKeys& keys() { return keys_; }
  Steering& steering() { return steering_; }
  Clock& clock() { return clock_; }
  bool link_up() const { return link_up_; }
  void set_link_up(bool up) { link_up_ = up; }

  // The longest frames that pass, without their FCS.
  size_t longest_received = kMaxFrame;
  size_t longest_sent = kMaxFrame;

 private:
  struct Copy {
    ReceiveQueue* queue;
    RssHash hash;
    uint32_t tag;
    bool tunnelled;
  };

  void ChooseQueues(const Packet& packet);
  void DeliverCopies(const Packet& packet);

  Hardware hardware_;
  Clock& clock_;
  MemoryKeys keys_;
  Steering steering_;
  bool link_up_ = true;

  // Of the packet in hand.
  Steering::Route route_;
  std::vector<Copy> copies_;
};

}  // namespace nicsim
