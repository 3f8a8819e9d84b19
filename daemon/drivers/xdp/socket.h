// An AF_XDP socket on one queue of a device, with its own packet memory (the UMEM) and rings.
#pragma once

#include <linux/if_xdp.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/status.h"
#include "daemon/drivers/xdp/drops.h"

namespace nicd::xdp {

// From Linux 6.6, and so not in every <linux/if_xdp.h>.
inline constexpr uint16_t kBindScatter = 1 << 4;  // XDP_USE_SG.
inline constexpr uint32_t kContinued = 1;         // XDP_PKT_CONTD.

// A view of a ring that libxdp has mapped. Its positions run freely and wrap at 2^32, and are the
// caller's to keep, since draining a queue needs to name one.
template <typename Entry>
class Ring {
 public:
  Ring() = default;
  template <typename XskRing>
  explicit Ring(const XskRing& ring)
      : producer_(ring.producer),
        consumer_(ring.consumer),
        flags_(ring.flags),
        entries_(static_cast<Entry*>(ring.ring)),
        mask_(ring.mask) {}

  Entry& operator[](uint32_t position) const { return entries_[position & mask_]; }
  uint32_t produced() const { return Load(producer_); }
  uint32_t consumed() const { return Load(consumer_); }
  void ProduceTo(uint32_t position) { Store(producer_, position); }
  void ConsumeTo(uint32_t position) { Store(consumer_, position); }
  bool needs_wakeup() const { return (Load(flags_) & XDP_RING_NEED_WAKEUP) != 0; }

 private:
  static uint32_t Load(uint32_t* word) {
    return std::atomic_ref(*word).load(std::memory_order_acquire);
  }
  static void Store(uint32_t* word, uint32_t value) {
    std::atomic_ref(*word).store(value, std::memory_order_release);
  }

  uint32_t* producer_ = nullptr;
  uint32_t* consumer_ = nullptr;
  uint32_t* flags_ = nullptr;
  Entry* entries_ = nullptr;
  uint32_t mask_ = 0;
};

class Socket {
 public:
  static constexpr uint32_t kChunkBytes = 4096;
  static constexpr uint32_t kChunkPayloadBytes = kChunkBytes - 256;  // XDP_PACKET_HEADROOM.
  static constexpr uint32_t kFewestReceiveChunks = 2048;
  static constexpr uint32_t kSendChunks = 512;  // After the others, in the socket that sends.

  // A zero-copy driver fills its own ring from them, and a late poller has only the rest.
  static constexpr uint32_t ZeroCopyChunks(uint32_t device_ring) {
    return std::max(kFewestReceiveChunks, std::bit_ceil(2 * std::min(device_ring, 16384U)));
  }

  struct Mode {
    bool zero_copy;
    bool scatter;  // A frame may span chunks.
    uint32_t receive_chunks;
    std::optional<uint32_t> numa_node;
  };

  // Every receive chunk starts in the fill ring. Unimplemented if the device or the kernel lacks
  // the mode, and AlreadyExists if the queue still has another socket at `deadline`. Only the
  // socket on queue 0 can send.
  static absl::StatusOr<Socket> Open(uint32_t ifindex, uint32_t queue, Mode mode, Nanos deadline);

  int fd() const { return fd_; }
  uint8_t* At(uint64_t address) const { return memory_ + address; }
  Ring<xdp_desc>& rx() { return rx_; }
  Ring<uint64_t>& fill() { return fill_; }
  Ring<xdp_desc>& tx() { return tx_; }
  Ring<uint64_t>& completions() { return completions_; }
  const Mode& mode() const { return mode_; }

  // Tells a zero-copy driver that has run dry that the fill ring has chunks again.
  void WakeReceive() const;

  // False once the device has left the namespace, even if it has come back under the same index.
  bool IsBound() const;

  // Has the kernel look at the transmit ring. Returns 0, or the errno.
  int WakeSend() const;

  SocketDrops Drops() const;

 private:
  struct Xsk;
  struct Delete {
    void operator()(Xsk* xsk) const;
  };

  Socket() = default;
  absl::Status Register(bool sends);
  absl::Status Bind(uint32_t ifindex, uint32_t queue, Nanos deadline);

  Mode mode_ = {};
  std::unique_ptr<Xsk, Delete> xsk_;  // It owns all that follows.
  uint8_t* memory_ = nullptr;
  int fd_ = -1;
  Ring<xdp_desc> rx_;
  Ring<uint64_t> fill_;
  Ring<xdp_desc> tx_;
  Ring<uint64_t> completions_;
};

}  // namespace nicd::xdp
