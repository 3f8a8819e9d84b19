#include "daemon/drivers/xdp/send_queue.h"

#include <linux/if_ether.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "daemon/drivers/xdp/checksum.h"

namespace nicd::xdp {
namespace {

using shm::SendDescriptor;

// One sender's turn, in chunks: what the kernel takes in one system call.
constexpr uint32_t kBurst = 32;

}  // namespace

class SendQueue::Port final : public Transmitter, public SendPort {
 public:
  Port(SendQueue& queue, Sender& served) : sender(served), queue_(queue) {}

  ~Port() override {
    std::erase(queue_.ports_, this);
    queue_.poller_.Run([this] {
      Disconnect();
      queue_.share_ = Socket::kSendChunks / std::max<size_t>(queue_.ports_.size(), 1);
    });
  }

  uint32_t Post(std::span<const SendDescriptor> descriptors) override {
    return queue_.Post(*this, descriptors);
  }

  uint32_t Reap() override {
    queue_.Advance();
    if (failed && sent == 0) Abandon();
    return std::exchange(sent, 0);
  }

  void Disconnect() {
    sender.Suspend();
    Abandon();
  }

  Sender& sender;
  uint32_t chunks = 0;  // In the ring.
  uint32_t sent = 0;    // Descriptors, not yet reaped.
  bool failed = false;  // The packet after those did not leave.

 private:
  // The kernel reads only our copies, so the sender can have its buffers back at once.
  void Abandon() {
    queue_.Disown(*this);
    failed = false;
    sender.Abandon();
  }

  SendQueue& queue_;
};

std::unique_ptr<Transmitter> SendQueue::Open(Sender& sender) {
  auto port = std::make_unique<Port>(*this, sender);
  ports_.push_back(port.get());
  poller_.Run([&] {
    share_ = Socket::kSendChunks / ports_.size();
    sender.Pause(!up_);
    if (socket_ != nullptr) sender.Connect(*port);
  });
  return port;
}

void SendQueue::SetSocket(Socket* socket) {
  poller_.Run([&] {
    for (Port* port : ports_) port->Disconnect();
    socket_ = socket;
    tail_ = furthest_ = head_ = collected_ = 0;
    if (socket == nullptr) return;
    for (Port* port : ports_) port->sender.Connect(*port);
  });
}

void SendQueue::SetLink(bool up) {
  if (up == up_) return;
  poller_.Run([&] {
    up_ = up;
    for (Port* port : ports_) port->sender.Pause(!up);
  });
}

uint32_t SendQueue::Post(Port& port, std::span<const SendDescriptor> descriptors) {
  uint32_t taken = 0;
  for (const uint32_t start = head_;
       taken < descriptors.size() && head_ - start < kBurst && !port.failed;) {
    uint32_t links = 0;
    uint32_t length = 0;
    do {
      length += descriptors[taken + links].length;
    } while ((descriptors[taken + links++].flags & shm::kSendMore) != 0);

    const uint32_t chunks = (length + Socket::kChunkBytes - 1) / Socket::kChunkBytes;
    if (head_ - tail_ + chunks > Socket::kSendChunks) break;
    if (port.chunks > 0 && port.chunks + chunks > share_) break;
    if (chunks == 1 || socket_->mode().scatter) [[likely]] {
      Append(port, descriptors.subspan(taken, links), length);
    } else {  // The sender was opened before the device's MTU shrank.
      if (port.chunks > 0) break;
      port.failed = true;
    }
    taken += links;
  }
  socket_->tx().ProduceTo(head_);
  Advance();
  return taken;
}

uint64_t SendQueue::AddressOf(uint32_t position) const {
  return uint64_t{socket_->mode().receive_chunks + position % Socket::kSendChunks} *
         Socket::kChunkBytes;
}

void SendQueue::Append(Port& port, std::span<const SendDescriptor> packet, uint32_t length) {
  const bool spans = length > Socket::kChunkBytes;
  uint8_t* const frame = spans ? whole_.data() : socket_->At(AddressOf(head_));
  uint8_t* to = frame;
  for (const SendDescriptor& link : packet) {
    to = std::copy_n(port.sender.buffers().data() + link.offset, link.length, to);
  }
  // Only the copy is parsed: the sender can rewrite its buffers at any time.
  if ((packet[0].flags & shm::kSendChecksums) != 0) FillChecksums({frame, length}, packet[0].flags);
  // The stack would pad a short frame, and some devices hang on one that it has not.
  for (; length < ETH_ZLEN; ++length) frame[length] = 0;

  for (uint32_t at = 0; at < length; at += Socket::kChunkBytes, ++head_, ++port.chunks) {
    const uint32_t piece = std::min(length - at, Socket::kChunkBytes);
    const bool last = at + piece == length;
    if (spans) std::memcpy(socket_->At(AddressOf(head_)), frame + at, piece);
    socket_->tx()[head_] = {AddressOf(head_), piece, last ? 0 : kContinued};
    SlotAt(head_) = {&port, last ? static_cast<uint32_t>(packet.size()) : 0};
  }
}

// Has the kernel send what it will, and credits the senders in order.
void SendQueue::Advance() {
  Collect();
  while (up_ && furthest_ != head_ && socket_->tx().needs_wakeup()) {
    const int error = socket_->WakeSend();
    if (!Collect()) break;
    // When the kernel copies, it stops at a frame that the device drops, and returns its chunks.
    if (error == EBUSY && !socket_->mode().zero_copy) SlotAt(furthest_ - 1).dropped = true;
  }
  for (; tail_ != furthest_ && SlotAt(tail_).returned; ++tail_) {
    const Slot& slot = SlotAt(tail_);
    if (slot.owner == nullptr) continue;
    --slot.owner->chunks;
    slot.owner->failed |= slot.dropped;
    if (!slot.owner->failed) slot.owner->sent += slot.descriptors;
  }
}

// Notes the chunks that have returned. False if there were none.
bool SendQueue::Collect() {
  Ring<uint64_t>& completions = socket_->completions();
  const uint32_t end = completions.produced();
  if (end == collected_) return false;
  for (; collected_ != end; ++collected_) {
    const uint32_t chunk =
        completions[collected_] / Socket::kChunkBytes - socket_->mode().receive_chunks;
    const uint32_t ahead = (chunk - tail_) % Socket::kSendChunks;
    SlotAt(chunk).returned = true;
    if (ahead >= furthest_ - tail_) furthest_ = tail_ + ahead + 1;
  }
  completions.ConsumeTo(collected_);
  return true;
}

void SendQueue::Disown(Port& port) {
  for (uint32_t position = tail_; position != head_; ++position) {
    if (SlotAt(position).owner == &port) SlotAt(position).owner = nullptr;
  }
  port.chunks = 0;
}

}  // namespace nicd::xdp
