// What a test can do to a model, whether it is in this process (embedded.h) or another (remote.h).
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tools/nicsim/options.h"

namespace nicsim {

// An Ethernet frame without its FCS, of kMinFrame to kMaxFrame bytes. The card pads only
// those that it sends.
using Frame = std::vector<uint8_t>;
using FrameView = std::span<const uint8_t>;
inline constexpr size_t kMinFrame = 14;
inline constexpr size_t kMaxFrame = 16'000;

// Thrown for a bad argument or a lost connection, which fails the calling test.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void CheckFrames(std::span<const FrameView> frames) {
  for (const FrameView frame : frames) {
    if (frame.size() < kMinFrame || frame.size() > kMaxFrame) {
      throw Error("a frame must have 14 to 16,000 bytes, not " + std::to_string(frame.size()));
    }
  }
}

// One port's counts since the model started.
struct Stats {
  uint64_t received = 0;           // Frames offered to the port.
  uint64_t delivered = 0;          // Copies written to a receive queue with a good CQE.
  uint64_t out_of_buffer = 0;      // Copies dropped because their queue had no WQE.
  uint64_t rx_errors = 0;          // Copies that got an error CQE.
  uint64_t queue_down = 0;         // Copies dropped because their queue or its CQ was not running.
  uint64_t to_kernel = 0;          // Frames that no rule took away, don't-trap matches included.
  uint64_t marked = 0;             // Those of them whose flow tag the kernel would take for a mark.
  uint64_t rule_drops = 0;         // Frames taken by a rule with the drop action.
  uint64_t port_drops = 0;         // rx_discards_phy.
  uint64_t link_drops = 0;         // Frames lost, either way, while the link or device was down.
  uint64_t oversized = 0;          // Frames lost, either way, for being longer than the MTU allows.
  uint64_t sent = 0;               // Frames that left the port.
  uint64_t rdma_requests = 0;      // Executed on reliable connections.
  uint64_t fillers = 0;            // Filler completions.
  uint64_t blocks = 0;             // Compressed blocks.
  uint64_t compressed = 0;         // Completions inside those blocks.
  uint64_t cq_events = 0;          // Events written to completion channels.
  uint64_t registers_rung = 0;     // Distinct doorbell registers written for send queues.
  uint64_t relaxed_regions = 0;    // Memory regions made with relaxed ordering.
  uint64_t delay_drop_queues = 0;  // Receive queues made with delay drop.
  uint64_t padding_queues = 0;     // Receive queues made with end padding.
  uint64_t traffic_class = 0;      // That of the latest reliable connection.
  uint64_t registered_bytes = 0;
  uint64_t violations = 0;  // Of all ports.
  std::array<uint64_t, kObjectKinds> objects{};

  uint64_t live(Object kind) const { return objects[static_cast<size_t>(kind)]; }
};

// An installed flow rule.
struct Rule {
  uint32_t priority = 0;
  bool dont_trap = false;
  bool multicast_table = false;
  uint32_t tag = 0;
  uint32_t qp_number = 0;
  uint64_t packets = 0;
  std::string match;  // Such as "ipv4 udp dport=12345 dst=10.0.0.0/255.0.0.0".
};

// All calls are thread-safe, and complete when they return.
class Simulator {
 public:
  virtual ~Simulator() = default;

  // Frames arrive on `port`, in order. Compressed blocks form only within one call.
  void Receive(std::span<const FrameView> frames, int port = 0) { Offer(frames, port, {}); }
  void Receive(const std::vector<Frame>& frames, int port = 0) { Receive(Views(frames), port); }
  void Receive(FrameView frame, int port = 0) { Receive(std::span(&frame, 1), port); }

  // Like Receive, but a frame whose queue has no buffer waits for one. Gives up once one frame has
  // waited for `patience`, and returns the number that arrived; the rest are not counted anywhere.
  // With no patience, this fills the rings exactly.
  size_t ReceiveLossless(std::span<const FrameView> frames, int port = 0,
                         std::chrono::milliseconds patience = std::chrono::seconds(10)) {
    return Offer(frames, port, {.lossless = true, .patience = patience});
  }
  size_t ReceiveLossless(const std::vector<Frame>& frames, int port = 0,
                         std::chrono::milliseconds patience = std::chrono::seconds(10)) {
    return ReceiveLossless(Views(frames), port, patience);
  }

  // Runs all send queues, and returns what `port` sent since the last call (the latest 64 MiB).
  virtual std::vector<Frame> TakeSent(int port = 0) = 0;

  virtual void Inject(const Fault& fault) = 0;

  // Stops the cards' clock at this many nanoseconds since the epoch; 0 returns to CLOCK_REALTIME.
  // Timestamps are whole ticks. The tick count never goes back: the clock-info page is stepped.
  virtual void SetClock(uint64_t nanoseconds) = 0;
  virtual void AdvanceClock(uint64_t nanoseconds) = 0;

  virtual Stats GetStats(int port = 0) = 0;
  virtual std::vector<Rule> Rules(int port = 0) = 0;

  // What the program did that a card or the kernel would punish: the first 1,000 messages.
  virtual std::vector<std::string> Violations() = 0;

 protected:
  struct Delivery {
    bool lossless = false;
    std::chrono::milliseconds patience{0};
  };
  virtual size_t Offer(std::span<const FrameView> frames, int port, Delivery delivery) = 0;

 private:
  static std::vector<FrameView> Views(const std::vector<Frame>& frames) {
    return {frames.begin(), frames.end()};
  }
};

}  // namespace nicsim
