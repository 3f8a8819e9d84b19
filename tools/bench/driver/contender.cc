#include "tools/bench/driver/contender.h"

#include <atomic>
#include <optional>
#include <thread>

#include "shm/ring.h"
#include "tests/support/frames.h"
#include "tools/bench/common/machine.h"

namespace nicd::bench {
namespace {

// Runs a function on the other core each time that it is asked to.
class OtherCore {
 public:
  explicit OtherCore(std::function<void()> work)
      : thread_([this, work = std::move(work)](const std::stop_token& stop) {
          PinTo(TwoCores()[1]);
          for (; !stop.stop_requested(); shm::CpuRelax()) {
            if (!asked_) continue;
            work();
            asked_ = false;
          }
        }) {}

  void Run() {
    asked_ = true;
    while (asked_) std::this_thread::yield();  // The thread starts out on this core.
  }

 private:
  alignas(shm::kApart) std::atomic<bool> asked_ = false;
  alignas(shm::kApart) std::jthread thread_;
};

}  // namespace

Contender::Contender() : model_({.netdev = kNetdev, .consumer_index_16_bits = true}) {}

// Of one burst.
uint64_t Contender::Cost(const Order& order) {
  Seen seen = {.packets = order.burst};
  uint64_t cost = 0;
  std::atomic_thread_fence(std::memory_order_seq_cst);  // The model's stores end off the clock.
  if (order.kind == Order::Kind::kTimeWhole) {
    const uint64_t start = Ticks();
    seen = Receive(order.burst);
    if (order.then_idle) Idle();
    cost = Ticks() - start;
  } else if (order.kind == Order::Kind::kCountInstructions) {
    cost = CountInstructions([&] { Poll(order.burst); }).value_or(0);
    seen.bytes = Check();
  } else {
    const uint64_t start = Ticks();
    Poll(order.burst);
    cost = Ticks() - start;
    seen.bytes = Check();
  }
  Require(seen.packets == order.burst && seen.bytes == seen.packets * order.bytes,
          "not every packet arrived whole");
  return cost;
}

Outcome Contender::Round(const Order& order) {
  const test::Frame frame = test::FrameBuilder({.dst_port = kPort}).Numbered(0, order.bytes);
  const std::vector<nicsim::FrameView> frames(order.burst, frame);
  size_t arrived = 0;
  const auto fill = [&] { arrived = model_.ReceiveLossless(frames, 0, {}); };
  std::optional<OtherCore> other_core;
  if (order.cold) other_core.emplace(fill);

  uint64_t cost = 0;
  uint64_t packets = 0;
  for (; packets < order.packets; packets += order.burst) {
    other_core ? other_core->Run() : fill();
    Require(arrived == order.burst, "the driver had too few buffers posted");
    cost += Cost(order);
  }
  EndRound();
  Require(model_.Violations().empty(), "the model saw a violation");
  return {static_cast<double>(cost) / static_cast<double>(packets)};
}

}  // namespace nicd::bench
