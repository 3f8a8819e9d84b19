// A socket's transmit ring, shared among an interface's senders.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "daemon/dataplane/send/sender.h"
#include "daemon/drivers/driver.h"
#include "daemon/drivers/xdp/socket.h"

namespace nicd::xdp {

// It has no task of its own: a sender with packets in flight keeps polling, and so drives it.
class SendQueue {
 public:
  // The kernel joins up to 17 chunks into a frame.
  static constexpr uint32_t kLongestFrame = 16 * Socket::kChunkBytes;

  explicit SendQueue(Poller& poller) : poller_(poller), whole_(kLongestFrame) {}

  // --- On the interface's worker.

  std::unique_ptr<Transmitter> Open(Sender& sender);

  // Null while the device is away. What was in the last socket's ring becomes uncertain.
  void SetSocket(Socket* socket);

  // A device without a link would drop packets, so they wait instead.
  void SetLink(bool up);

 private:
  class Port;

  // What is known of the chunk that goes with a place in the ring.
  struct Slot {
    Port* owner = nullptr;     // Null once nobody waits for it.
    uint32_t descriptors = 0;  // The sender's, counted at a packet's last chunk.
    bool returned = false;
    bool dropped = false;
  };

  // --- On the poller.

  uint32_t Post(Port& port, std::span<const shm::SendDescriptor> descriptors);
  void Append(Port& port, std::span<const shm::SendDescriptor> packet, uint32_t length);
  void Advance();
  bool Collect();
  void Disown(Port& port);

  uint64_t AddressOf(uint32_t position) const;
  Slot& SlotAt(uint32_t position) { return slots_[position % Socket::kSendChunks]; }

  Poller& poller_;
  std::vector<Port*> ports_;  // The worker's; the poller knows only their number.
  uint32_t share_ = 0;        // How many chunks each of them may hold.
  Socket* socket_ = nullptr;
  bool up_ = false;

  // Positions in the transmit ring: tail_ <= furthest_ <= head_. Chunks can return in any order.
  uint32_t tail_ = 0;
  uint32_t furthest_ = 0;  // Just past the latest that has returned.
  uint32_t head_ = 0;
  uint32_t collected_ = 0;  // In the completion ring.
  std::array<Slot, Socket::kSendChunks> slots_;
  std::vector<uint8_t> whole_;  // A frame that spans chunks is put together here.
};

}  // namespace nicd::xdp
