#include "tools/bench/driver/contender.h"

#include "tests/support/frames.h"
#include "tools/bench/common/machine.h"

namespace nicd::bench {
namespace {

// What every contender's rings can hold of the largest frames.
constexpr uint32_t kFill = 512;

}  // namespace

Contender::Contender() : model_({.netdev = kNetdev, .consumer_index_16_bits = true}) {}

Outcome Contender::Round(const Order& order) {
  const test::Frame frame = test::FrameBuilder({.dst_port = kPort}).Numbered(0, order.bytes);
  const std::vector<nicsim::FrameView> frames(kFill, frame);
  uint64_t cost = 0;
  uint64_t packets = 0;
  for (; packets < order.packets; packets += kFill) {
    Require(model_.ReceiveLossless(frames, 0, {}) == kFill,
            "the driver had too few buffers posted");
    if (order.kind == Order::Kind::kCountInstructions) {
      cost += CountInstructions([this] { Receive(kFill); }).value_or(0);
    } else {
      const uint64_t start = Ticks();
      Receive(kFill);
      cost += Ticks() - start;
    }
    Require(Check() == uint64_t{kFill} * order.bytes, "not every packet arrived whole");
  }
  Require(model_.Violations().empty(), "the model saw a violation");
  return {static_cast<double>(cost) / static_cast<double>(packets)};
}

}  // namespace nicd::bench
